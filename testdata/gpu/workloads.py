"""Prints a hash of each PyTorch workload's result, then the CUDA libraries that were used."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel


def rand(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(*shape, device="cuda").to(dtype)


def product(dtype: torch.dtype) -> Tensor:
    return rand(1024, 768, dtype=dtype) @ rand(768, 512, dtype=dtype)


def convolution(dtype: torch.dtype) -> Tensor:
    x = rand(8, 32, 48, 48, dtype=dtype).requires_grad_()
    y = F.conv2d(x, rand(64, 32, 3, 3, dtype=dtype), padding=1)
    return torch.cat([y.flatten(), torch.autograd.grad(y.sum(), x)[0].flatten()])


def attention(backend: SDPBackend) -> Tensor:
    q, k, v = (rand(2, 8, 512, 64, dtype=torch.bfloat16) for _ in range(3))
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def definite(n: int) -> Tensor:
    a = rand(n, n, dtype=torch.float64)
    return a @ a.T + n * torch.eye(n, device="cuda")


def sparse(n: int) -> Tensor:
    # Small whole numbers, so that the order of a sum cannot matter.
    a = rand(n, n)
    return (a.round() * (a > 1.5)).to_sparse_csr()


WORKLOADS: dict[str, Callable[[], Tensor]] = {
    "product fp64": lambda: product(torch.float64),
    "product fp32": lambda: product(torch.float32),
    "product fp16": lambda: product(torch.float16),
    "product bf16": lambda: product(torch.bfloat16),
    "product complex": lambda: product(torch.complex64),
    "product batched": lambda: rand(16, 128, 64) @ rand(16, 64, 96),
    "product int8": lambda: torch._int_mm(
        rand(256, 256, dtype=torch.int8), rand(256, 256, dtype=torch.int8).T
    ),
    "linear": lambda: F.linear(*(rand(*s, dtype=torch.half) for s in [(64, 256), (128, 256), (128,)])),
    "convolution fp32": lambda: convolution(torch.float32),
    "convolution fp16": lambda: convolution(torch.float16),
    "convolution 3d": lambda: F.conv3d(rand(2, 8, 16, 16, 16), rand(8, 8, 3, 3, 3)),
    "lstm": lambda: torch.nn.LSTM(64, 128, 2).cuda()(rand(20, 4, 64))[0],
    "attention flash": lambda: attention(SDPBackend.FLASH_ATTENTION),
    "attention efficient": lambda: attention(SDPBackend.EFFICIENT_ATTENTION),
    "attention cudnn": lambda: attention(SDPBackend.CUDNN_ATTENTION),
    "fft": lambda: torch.fft.fft(rand(64, 4096)),
    "fft prime": lambda: torch.fft.fft(rand(8, 1009, dtype=torch.float64)),
    "fft 2d": lambda: torch.fft.rfft2(rand(4, 360, 500)),
    "solve": lambda: torch.linalg.solve(definite(256), rand(256, 8, dtype=torch.float64)),
    "cholesky": lambda: torch.linalg.cholesky(definite(512)),
    "eigh": lambda: torch.linalg.eigh(definite(128))[0],
    "svd": lambda: torch.linalg.svdvals(rand(200, 100)),
    "qr": lambda: torch.linalg.qr(rand(300, 200))[1],
    "sparse x dense": lambda: sparse(512) @ rand(512, 64).round(),
    "sparse x sparse": lambda: (sparse(256) @ sparse(256)).to_dense(),
    "sort": lambda: rand(1 << 20).sort()[0],
    "softmax": lambda: F.layer_norm(rand(64, 1000).softmax(1), (1000,)),
}


def main() -> None:
    torch.backends.cudnn.deterministic = True
    failed = False
    for name, workload in WORKLOADS.items():
        torch.manual_seed(0)
        try:
            result = workload().detach().cpu().contiguous().flatten()
        except RuntimeError as error:
            print(name, "FAILED", repr(error))
            failed = True
            continue
        print(name, hashlib.sha256(bytes(result.view(torch.uint8).numpy())).hexdigest())
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    for path in sorted(mapped):
        if Path(path).name.startswith(("libtorch_cuda", "libcublas", "libcudnn", "libcufft", "libcus")):
            print("library", path)
    sys.exit(failed)


main()
