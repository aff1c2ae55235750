import numpy as np
from xdsl.ir import Operation

from tritonlite.execute.interpreter import executes
from tritonlite.execute.state import Partition
from tritonlite.execute.values import Value, derived
from tritonlite.syntax.op import DECLARED_OPS


@executes(DECLARED_OPS["ttng.count_ones"])
def count_ones(op: Operation, partition: Partition) -> Value:
    bits = partition.value(op.operands[0])
    return derived(np.array(int(bits).bit_count(), np.int32), [bits])
