"""Holds $HOLD bytes of GPU memory until the file `end` appears. With $BUSY it multiplies too."""

import os
import signal
import time
from pathlib import Path

import torch
from voice import say

SIDE = 8192
PRODUCTS = 16
PERIOD_S = 2
END = Path("end").absolute()


def teraflops(matrix: torch.Tensor, product: torch.Tensor) -> float:
    began, count = time.monotonic(), 0
    while time.monotonic() - began < PERIOD_S:
        for _ in range(PRODUCTS):
            torch.mm(matrix, matrix, out=product)
        torch.cuda.synchronize()
        count += PRODUCTS
    return count * 2 * SIDE**3 / (time.monotonic() - began) / 1e12


def main() -> None:
    # A client of MPS that dies in the middle of a kernel can fail the others.
    signal.signal(signal.SIGTERM, lambda *_: END.touch())
    matrix = torch.randn(SIDE, SIDE, dtype=torch.float16, device="cuda")
    product = matrix @ matrix
    torch.cuda.synchronize()
    try:
        held = torch.empty(int(os.environ["HOLD"]), dtype=torch.uint8, device="cuda")
    except torch.cuda.OutOfMemoryError as error:
        say("refused", error=str(error))
        return
    processors = torch.cuda.get_device_properties(0).multi_processor_count
    say("holding", bytes=held.numel(), processors=processors, end=str(END))
    while not END.exists():
        if os.environ["BUSY"] == "1":
            say("speed", teraflops=teraflops(matrix, product))
        else:
            time.sleep(0.1)


if __name__ == "__main__":
    main()
