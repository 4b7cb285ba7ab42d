"""The values of options. They import nothing, so that `trine --help` is quick."""

from typing import Literal

Device = Literal["cpu", "cuda"]
DeviceChoice = Literal["auto", "cpu", "cuda"]
Precision = Literal["int8", "fp16", "fp32"]
PrecisionChoice = Literal["auto", "int8", "fp16", "fp32"]
