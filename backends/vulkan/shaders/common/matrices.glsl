// Cooperative matrices, in the standard form or NVIDIA's as MATRICES says. This comes before all other code.

#define KHR 1
#define NV 2
#ifdef MATRICES
#pragma use_vulkan_memory_model
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_shader_subgroup_basic : require
#if MATRICES == KHR
#extension GL_KHR_cooperative_matrix : require
#define Matrix(bits, type, rows, columns, use) coopmat<type, gl_ScopeSubgroup, rows, columns, use>
#define load_matrix(matrix, array, first, pitch) \
    coopMatLoad(matrix, array, first, pitch, gl_CooperativeMatrixLayoutRowMajor)
#define store_matrix(matrix, array, first, pitch) \
    coopMatStore(matrix, array, first, pitch, gl_CooperativeMatrixLayoutRowMajor)
#define load_transposed(matrix, array, first, pitch) \
    coopMatLoad(matrix, array, first, pitch, gl_CooperativeMatrixLayoutColumnMajor)
#define multiply_add coopMatMulAdd
#else
#extension GL_NV_cooperative_matrix : require
#define Matrix(bits, type, rows, columns, use) fcoopmatNV<bits, gl_ScopeSubgroup, rows, columns>
#define load_matrix(matrix, array, first, pitch) coopMatLoadNV(matrix, array, first, pitch, false)
#define store_matrix(matrix, array, first, pitch) coopMatStoreNV(matrix, array, first, pitch, false)
#define load_transposed(matrix, array, first, pitch) coopMatLoadNV(matrix, array, first, pitch, true)
#define multiply_add coopMatMulAddNV
#endif

// Each product has a depth of 16.
#define InputMatrix(rows) Matrix(16, float16_t, rows, 16, gl_MatrixUseA)
#define WeightMatrix(columns) Matrix(16, float16_t, 16, columns, gl_MatrixUseB)
#define SumMatrix(rows, columns) Matrix(32, float, rows, columns, gl_MatrixUseAccumulator)
#endif
