"""Small ONNX models that between them use every op and attribute that the reader knows."""

import re

import onnx
import onnx.parser

UNARY = """Relu Sigmoid Tanh HardSwish Mish Softplus Erf Exp Log Sqrt Reciprocal Floor Ceil LeakyRelu Elu Selu
    HardSigmoid Gelu Softsign ThresholdedRelu Celu Swish Neg Abs Sign Round Sin Cos Not IsNaN Identity Shape Size
    Flatten Squeeze Transpose GlobalMaxPool GlobalAveragePool Softmax LogSoftmax LpNormalization ArgMin ReduceSum
    ReduceMax ReduceMin ReduceProd ReduceSumSquare ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp"""
BINARY = """Add Sub Mul Div PRelu And Or Xor Sum Min Max Mean Pow Equal Less Greater LessOrEqual GreaterOrEqual Mod
    CastLike MatMul"""

# From x, which is [1, 4, 4, 4], to y. I(...) is a list of integers, F(...) one of floats, S(...) a single float, and
# W(...) a constant of that shape. A leading number is the opset.
GRAPHS = """
y = Conv <strides=[2,1], dilations=[1,2], pads=[1,1,1,1], group=2, kernel_shape=[3,2]> (x, W(4,2,3,2), W(4))
p = Pad (x, I(0,0,1,1,0,0,1,1)) y = Conv <auto_pad="SAME_UPPER"> (p, W(4,4,3,3))
l = Reshape (x, I(1,4,-1)) y = Conv <auto_pad="VALID"> (l, W(4,4,3))
y = ConvTranspose <strides=[2,3], dilations=[1,2], pads=[1,0,0,1], output_padding=[1,0], group=2> (x, W(4,2,3,2), W(4))
y = ConvTranspose <strides=[2,2], output_shape=[8,8], auto_pad="SAME_LOWER"> (x, W(4,4,3,3))
y = DeformConv <group=1, offset_group=2> (x, W(4,4,1,1), x, W(4), W(1,2,4,4))
y = ai.convoy.Involution <kernel_shape=[2,2], pads=[1,1,0,0]> (x, x)
y = ai.convoy.Involution <kernel_shape=[1,1]> (x, W(1,2,1,1,4,4), W(4))
y = ai.convoy.DeformAggregate <kernel_shape=[1,1], group=2, offset_scale=2.0, remove_center=0> (x, x, W(1,4,4,2))
y = ai.convoy.DeformAggregate <kernel_shape=[3,3], pads=[1,1,1,1], remove_center=1> (x, W(1,4,4,24))
y = MaxPool <kernel_shape=[2,3], strides=[2,2], ceil_mode=1, dilations=[1,1], storage_order=0> (x)
y = AveragePool <kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1> (x)
m = Flatten <axis=3> (x) y = Gemm <transA=0, transB=1, alpha=2.0, beta=0.5> (m, W(3,4), W(3))
y = MatMul (x, W(4))
y = MatMul (W(4), x)
y = Einsum <equation="nchw,dc->ndhw"> (x, W(2,4))
y = Einsum <equation="...qd,...kd,k"> (x, x, W(4))
y = Trilu <upper=0> (x, I(1))
25 y = Attention <is_causal=1, scale=0.5, left_window_size=2> (x, x, x, W(4,3))
23 l = Reshape (x, I(1,8,8)) a, y = Attention <q_num_heads=2, kv_num_heads=2> (l, l, l, , W(1,2,1,4), W(1,2,1,4))
k = Transpose <perm=[0,1,3,2]> (x) s = MatMul (x, k) t = Mul (s, S(0.5)) b = Add (t, W(4,4)) p = Softmax (b) \
    n = IsNaN (p) w = Where (n, S(0), p) y = Einsum <equation="bhij,bhjd->bihd"> (w, x)
y = BatchNormalization <epsilon=0.1> (x, W(4), W(4), W(4), W(4))
y = BatchNormalization <training_mode=1> (x, W(4), W(4), W(4), W(4))
l = Reshape (x, I(0,2,-1)) y = InstanceNormalization (l, W(2), W(2))
y = GroupNormalization <num_groups=2> (x, W(2), W(4))
n, mean, y = LayerNormalization <axis=2> (x, W(4), W(4))
y = RMSNormalization (x, W(4))
y = LRN <size=3, alpha=0.5, beta=0.5> (x)
y = Resize <mode="cubic", antialias=1, exclude_outside=1, cubic_coeff_a=-0.5> (x, , F(1,1,0.5,2))
y = Resize <axes=[2,3], keep_aspect_ratio_policy="not_larger", nearest_mode="ceil"> (x, , , I(6,9))
y = Resize <mode="linear", axes=[1], coordinate_transformation_mode="tf_crop_and_resize"> (x, F(0.2,1.5), , I(4))
y = Resize <axes=[0], coordinate_transformation_mode="align_corners", mode="linear"> (x, , F(2))
y = Resize <axes=[3], coordinate_transformation_mode="half_pixel_symmetric"> (x, , F(1.5))
7 y = Upsample <scales=[1.0,1.0,2.0,2.0], mode="bilinear"> (x)
10 y = Resize (x, F(1,1,0.5,2))
y = Pad <mode="reflect"> (x, I(1,-1,2,3), , I(1,3))
y = Pad (x, I(1,1,0,0,0,1,0,0), S(2))
9 y = Pad <mode="wrap", pads=[0,0,1,1,0,0,1,1]> (x)
y = Slice (x, I(3,1), I(-9,4), I(2,1), I(-2,1))
9 y = Slice <starts=[1], ends=[3], axes=[3]> (x)
t = Transpose <perm=[0,2,3,1]> (x) y = Slice (t, I(1), I(3), I(3))
t = Transpose <perm=[0,2,3,1]> (x) u = Add (t, W(4)) v = Concat <axis=3> (u, t) y = ReduceMean (v, I(1))
r = Reshape (x, I(1,2,2,4,4)) t = Transpose <perm=[0,2,1,3,4]> (r) y = Reshape <allowzero=1> (t, I(1,4,4,4))
a = Slice (x, I(0,0), I(9,9), I(2,3), I(2,2)) b = Slice (x, I(1,0), I(9,9), I(2,3), I(2,2)) y = Concat <axis=1> (a, b)
a, b = Split <axis=1> (x, I(1,3)) y = Concat <axis=1> (a, b, x)
a, y = Split <axis=-1, num_outputs=2> (x)
u = Unsqueeze (x, I(0,-1)) y = Squeeze (u, I(0,5))
y = Gather <axis=1> (x, I(3,0,-2,0))
y = GatherND (x, I(0,2))
y = ScatterND (x, I(0,2), W(4,4))
y = Expand (x, I(2,1,1,1))
y = Tile (x, I(1,2,1,2))
y = DepthToSpace <blocksize=2, mode="CRD"> (x)
y = SpaceToDepth <blocksize=2> (x)
r = Range (S(0), S(8), S(2)) y = Add (x, r)
r = Range (I(9), I(1), I(-2)) p = Pow (r, I(3)) m = Mod <fmod=1> (p, I(5)) d = Div (m, I(2)) y = Gather (d, r)
s = Shape <start=1, end=-1> (x) p = ReduceProd (s) c = Concat <axis=0> (p, I(-1)) y = Reshape (x, c)
i = Constant <value_ints=[1,2]> () j = Constant <value_int=2> () y = Mul (i, j)
f = Constant <value_floats=[1.0]> () g = Constant <value_float=2.0> () y = Clip (x, f, g)
h = Constant <value=uint8[2] {1,2}> () i = Cast <to=10> (h) j = Cast <to=9> (i) y = Where (j, i, h)
i = Cast <to=6> (x) j = Div (i, I(2)) y = Clip (j, I(0), I(3))
i = Cast <to=2> (x) y = Resize <mode="cubic"> (i, , F(1,1,2,2))
y = Celu <alpha=-2.0> (x)
d, y = Dropout (x, S(0), I(1))
y = CumSum <exclusive=1, reverse=1> (x, I(2))
y = ArgMax <axis=1, keepdims=0, select_last_index=1> (x)
11 y = ReduceMean <axes=[2,3], keepdims=0> (x)
11 y = Softmax <axis=1> (x)
y = Pow (x, S(0.5))
s = Sigmoid (x) y = Mul (x, s)
s = Softplus (x) t = Tanh (s) y = Mul (x, t)
a = Add (x, S(3)) c = Clip (a, S(0), S(6)) m = Mul (x, c) y = Div (m, S(6))
d = Div (x, S(1.4142135)) e = Erf (d) a = Add (e, S(1)) m = Mul (x, a) y = Mul (m, S(0.5))
p = Pow (x, S(3)) a = Add (x, p) t = Tanh (a) b = Add (t, S(1)) m = Mul (x, b) y = Mul (m, S(0.5))
y = If (I(1)) <then_branch = a () => (float[] p) { p = Relu (x) }, else_branch = b () => (float[] q) { q = Neg (x) }>
y = Reshape (W(5,1), I(1,5,1))
"""

# The ends of detectors, on an image of 32 by 32, which has 21 cells.
DETECTORS = """
y = Add (W(1,6,21), S(1))
y = Add (W(1,21,7), S(1))
m = Slice (x, I(0), I(2), I(3)) g = Add (m, W(32,2)) s = ReduceSum <keepdims=0> (g) y = Add (W(1,63,7), s)
w = Identity (W(1,2,21)) a = Sub (w, w) b = Add (w, w) c = Concat <axis=1> (a, b) m = Mul (c, S(8)) s = Sigmoid (w) \
    j = Concat <axis=1> (m, s) y, i = TopK (j, I(3))
"""


def model_of(nodes: str, shape: str = "1,4,4,4", is_constant: bool = False) -> onnx.ModelProto:
    opset, nodes = re.fullmatch(r"(\d*) *(.*)", nodes).groups()
    constants, makers = [], []

    def named(match: re.Match[str]) -> str:
        name, form, values = f"k{len(constants)}", match[1], match[2]
        size = "" if form == "S" else f"[{values.count(',') + 1}]"
        constants.append(f"{'float' if form in 'FS' else 'int64'}{size} {name} = {{{values}}}")
        if form == "W":
            makers.append(f"w{name} = ConstantOfShape <value=float[1] {{1}}> ({name})")
        return f"w{name}" if form == "W" else name

    nodes = re.sub(r"\b([IFSW])\(([^)]*)\)", named, f"x = Identity (W({shape})) {nodes}" if is_constant else nodes)
    return onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : {opset or 21}]>'
        f"g ({'' if is_constant else f'float[{shape}] x'}) => (float[] y) <{', '.join(constants)}>"
        f"{{ {' '.join(makers)} {nodes} }}"
    )


def models() -> list[bytes]:
    graphs = GRAPHS.strip().splitlines()
    graphs += [f"y = {op} (x)" for op in UNARY.split()] + [f"y = {op} (x, W(4,4))" for op in BINARY.split()]
    made = [model_of(nodes, is_constant=is_constant) for nodes in graphs for is_constant in (False, True)]
    made += [model_of(nodes, "1,3,32,32") for nodes in DETECTORS.strip().splitlines()]
    made[-1].metadata_props.add(key="names", value="{0: 'a', 1: 'b'}")
    made.append(model_of("y = Transpose <perm=[0,3,1,2]> (x)", "n,h,w,3"))
    for element in (onnx.TensorProto.FLOAT16, onnx.TensorProto.INT8, onnx.TensorProto.UINT64, onnx.TensorProto.DOUBLE):
        made += [model_of("y = Add (x, stored)") for _ in range(2)]
        made[-2].graph.initializer.append(onnx.helper.make_tensor("stored", element, [4], [1, 2, 3, 4]))
        outside = made[-1].graph.initializer.add(name="stored", data_type=element, dims=[4], data_location="EXTERNAL")
        outside.external_data.add(key="location", value="data")
        outside.external_data.add(key="offset", value="8")
    return [model.SerializeToString() for model in made]
