import pytest


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    from convoy import UnavailableError, _native

    try:
        return _native.open_device(request.param).name
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def device(backend):
    import torch

    if backend != "cpu" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no GPU")
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    return torch.device(backend)


@pytest.fixture
def gpu(device):
    if device.type != "cuda":
        pytest.skip("it is about CUDA")
    return device
