"""Which ops may go through the bridge."""

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.call_traits import CONVOLUTION, has_convolution, unsaved_random_advice
from basic_model.execution.computation import Computation
from basic_model.execution.node_defs import output_types
from basic_model.execution.plan import Glue, Plan, plans_of
from basic_model.execution.subgraph import Subgraph, is_unsaved_random
from basic_model.graph.private_api import op_definition

# An op is let in only once the differential test has found it the same there.
# The rewrites see to the values on which these would differ. A test fails if one isn't in the table of ops to try.
_COMPARED = """
    Const Identity IdentityN NoOp StopGradient PreventGradient PlaceholderWithDefault EnsureShape Assert CheckNumerics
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
    TensorListResize TensorListGather TensorListScatterIntoExistingList TensorListConcatV2 TensorListSplit
    OptionalFromValue OptionalGetValue OptionalNone
    ReadVariableOp VariableShape AssignVariableOp AssignAddVariableOp AssignSubVariableOp
    ResourceGather ResourceScatterAdd ResourceScatterSub ResourceScatterUpdate
    ResourceScatterNdAdd ResourceScatterNdUpdate
    ResourceApplyGradientDescent ResourceApplyMomentum ResourceApplyAdam ResourceApplyRMSProp
    ResourceApplyCenteredRMSProp ResourceApplyAdagrad ResourceApplyAdadelta
"""
COMPARED_OPS = frozenset(_COMPARED.split())

_SHAPED_BY_DATA = ("Where", "Unique", "UniqueV2", "DynamicPartition")


def check_plans(computation: Computation) -> None:
    """Raises `DeclinedError` for what a compiler would get wrong."""
    for plan in plans_of(computation):
        if isinstance(plan, Glue):
            _check_glue(plan)
        else:
            check_ops(plan.subgraph)


def check_ops(subgraph: Subgraph) -> None:
    """Raises `DeclinedError` for an op that XLA isn't known to compute as the ordinary kernels do."""
    if switch := next((node for node in subgraph.nodes if node.op in ("Switch", "RefSwitch")), None):
        raise DeclinedError(
            f"XLA can't take the 1.x cond or loop at {switch.name!r}. "
            "Call tf.enable_control_flow_v2() before building the graph, or use tf.where for a cond"
        )
    if has_convolution(subgraph) and any(node.op == "MaxPoolGrad" for node in subgraph.nodes):
        # The session is the usual place for a CNN, so this is nothing to warn of.
        raise DeclinedError("a CNN that learns through max pooling stays on TensorFlow's kernels", is_slower=True)
    for node in subgraph.nodes:
        if node.op not in COMPARED_OPS and not CONVOLUTION.match(node.op):
            raise DeclinedError(_why_not_compared(node))
        if any(dtype.is_complex or dtype.is_quantized for dtype in output_types(node)):
            raise DeclinedError(
                f"XLA isn't known to compute the same for the complex or quantized values of {node.name!r}"
            )


def _check_glue(glue: Glue) -> None:
    """Decline glue with an effect, which XLA would drop, or a shape that depends on the data, which XLA would pad.

    Any arithmetic is allowed.
    """
    for node in glue.subgraph.nodes:
        if node.op in _SHAPED_BY_DATA and not glue.checked_as:
            raise DeclinedError(f"the shape of its {node.op} op {node.name!r} depends on the data")
        definition = op_definition(node.op)
        has_effect = definition is not None and definition.is_stateful
        if has_effect and node.op not in COMPARED_OPS and not _is_xlas_own(node):
            raise DeclinedError(_why_not_compared(node))


def is_whole_program(plan: Plan) -> bool:
    """Whether this is glue with a loop, or with an op that the ordinary executor would have compiled by itself."""
    return isinstance(plan, Glue) and any("While" in node.op or _is_xlas_own(node) for node in plan.subgraph.nodes)


def _is_xlas_own(node: tf.NodeDef) -> bool:
    return node.op.startswith("Xla")


def _why_not_compared(node: tf.NodeDef) -> str:
    if is_unsaved_random(node):
        return unsaved_random_advice(node.name)
    return f"XLA lacks its {node.op} op {node.name!r}, or isn't known to compute the same for it"
