"""Valid IR that some releases cannot lower, or lower wrongly. Each was found with the wheels."""

from tritonlite.release import Capability, since
from tritonlite.release.spelling import FB

SCANS_COPIED_REGISTERS = Capability("scans a tensor that is smaller than a thread's share", since("3.7"))
SCANS_DIVIDED_TENSORS = Capability("scans a tensor that the CTAs divide along another axis", since("3.9"))
REDUCES_ACROSS_CTAS = Capability("reduces along an axis that the CTAs divide", since("3.8"))
CONVERTS_F16_TO_BF16 = Capability("converts between f16 and bf16 in one step", since("3.9"))
PASSES_CV_ON = Capability("gives ptxas the cache modifier .cv", since("3.9") | FB)
E8M0_PER_16 = Capability("reads one e8m0 scale for 16 elements of fp4", since("3.8"))
