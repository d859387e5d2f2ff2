"""Which graphs stay out of XLA. An op is let in only once the differential test has found it the same there."""

import re

import tensorflow.compat.v1 as tf

from basic_model.execution.node_defs import output_types
from basic_model.execution.subgraph import Subgraph, is_unsaved_random

# The rewrites see to the values on which these would differ. A test fails if one isn't in the table of ops to try.
_COMPARED = """
    Const Identity IdentityN NoOp StopGradient PreventGradient PlaceholderWithDefault EnsureShape Assert
    If StatelessIf Case StatelessCase While StatelessWhile PartitionedCall StatefulPartitionedCall
    Shape ShapeN Size Rank BroadcastArgs BroadcastGradientArgs ConcatOffset InvertPermutation ListDiff DynamicStitch
    ZerosLike OnesLike Fill Range OneHot Cast Bitcast Select SelectV2
    Reshape Squeeze ExpandDims Transpose ConcatV2 Pack Unpack Split SplitV Slice StridedSlice StridedSliceGrad
    Tile BroadcastTo Pad PadV2 MirrorPad MirrorPadGrad ReverseV2 Roll DepthToSpace SpaceToDepth
    MatrixDiagV3 MatrixDiagPartV3 MatrixSetDiagV3 MatrixBandPart
    GatherV2 GatherNd ScatterNd TensorScatterAdd TensorScatterUpdate UnsortedSegmentSum Unique
    Add AddV2 AddN Sub Mul MulNoNan Div RealDiv DivNoNan FloorDiv FloorMod TruncateDiv TruncateMod Pow SquaredDifference
    Neg Abs Sign Floor Ceil Round Rint Square Sqrt SqrtGrad Rsqrt RsqrtGrad Reciprocal ReciprocalGrad
    Exp Expm1 Log Log1p Xlogy Xlog1py Xdivy Erf Erfc Erfinv Lgamma Digamma
    Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh Asinh Acosh Atanh
    Less LessEqual Greater GreaterEqual Equal NotEqual LogicalAnd LogicalOr LogicalNot IsNan IsInf IsFinite
    BitwiseAnd BitwiseOr BitwiseXor Invert LeftShift RightShift
    Maximum Minimum Max Min ArgMax ArgMin TopKV2 Sum Mean Prod All Any Cumsum Cumprod L2Loss
    Relu ReluGrad Relu6 Relu6Grad LeakyRelu LeakyReluGrad Elu EluGrad Selu SeluGrad
    Tanh TanhGrad Sigmoid SigmoidGrad Softplus SoftplusGrad Softsign SoftsignGrad
    Softmax LogSoftmax SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits
    MatMul BatchMatMulV2 Einsum BiasAdd BiasAddGrad Cholesky MatrixTriangularSolve
    MaxPool AvgPool AvgPoolGrad FusedBatchNormV3 FusedBatchNormGradV3
    StatelessRandomUniformFullIntV2
    EmptyTensorList TensorListReserve TensorListFromTensor TensorListStack TensorListGetItem TensorListSetItem
    TensorListPushBack TensorListPopBack TensorListLength TensorListElementShape
    ReadVariableOp VariableShape AssignVariableOp AssignAddVariableOp AssignSubVariableOp
    ResourceGather ResourceScatterAdd ResourceScatterSub ResourceScatterUpdate
    ResourceScatterNdAdd ResourceScatterNdUpdate
    ResourceApplyGradientDescent ResourceApplyMomentum ResourceApplyAdam ResourceApplyRMSProp
    ResourceApplyCenteredRMSProp ResourceApplyAdagrad ResourceApplyAdadelta
"""
COMPARED_OPS = frozenset(_COMPARED.split())

_CONVOLUTION = re.compile(r"(Depthwise)?Conv\d[Dd]")


def why_not_compilable(subgraph: Subgraph) -> str | None:
    """What can be told from the ops and their types alone."""
    devices = [tf.DeviceSpec.from_string(device) for device in {op.device for op in subgraph.ops}]
    if len({device.device_index for device in devices if device.device_type == "GPU"} - {None}) > 1:
        return "it spans several GPUs, and a compiled loop would use one"
    if switch := next((node for node in subgraph.nodes if node.op in ("Switch", "RefSwitch")), None):
        return f"XLA can't take the 1.x cond or loop at {switch.name!r}; tf.where would do for a cond"
    for node in subgraph.nodes:
        if is_unsaved_random(node):
            return unsaved_random_advice(node.name)
        if node.op not in COMPARED_OPS and not _CONVOLUTION.match(node.op):
            return f"XLA lacks its {node.op} op {node.name!r}, or isn't known to compute the same for it"
        if any(dtype.is_complex or dtype.is_quantized for dtype in output_types(node)):
            return f"XLA isn't known to compute the same for the complex or quantized values of {node.name!r}"
    return None


def unsaved_random_advice(name: str) -> str:
    return (
        f"{name!r} is a tf.random op, so this run can't be repeated exactly: checkpoints can't hold its state and XLA "
        "ignores its seed. Draw from the module's `random` instead"
    )


def has_convolution(subgraph: Subgraph) -> bool:
    """On a CPU, XLA takes many times as long over these as the ordinary kernels do."""
    return any(_CONVOLUTION.match(node.op) for node in subgraph.nodes)
