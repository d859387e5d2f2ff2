"""The table of where each part of `tf.contrib` is today. Its sources and names are written as `Moved` takes them."""

import functools
from types import ModuleType
from typing import Any

from basic_model.compat.lookalike import Later, load, lookalike, package

_INTERNAL = "tensorflow.python"
_LAYERS = {
    ".contrib.regularizers": "*",
    ".contrib.layers": "*",
    ".tf:nn": "safe_embedding_lookup_sparse",
    ".contrib.layers:slim": "*",
}
_FRAMEWORK = {
    ".contrib.framework": "*",
    ".tf": "TensorSpec argsort assert_same_float_dtype assert_scalar convert_to_tensor_or_sparse_tensor is_tensor sort",
    ".tf:train": "assert_global_step get_global_step init_from_checkpoint list_variables load_checkpoint load_variable",
    f"{_INTERNAL}.framework.ops": "get_name_scope prepend_name_scope strip_name_scope",
    f"{_INTERNAL}.framework.smart_cond": "smart_case smart_cond smart_constant_value",
    f"{_INTERNAL}.framework.tensor_spec": "BoundedTensorSpec",
    f"{_INTERNAL}.ops.init_ops": "convolutional_delta_orthogonal convolutional_orthogonal_1d "
    "convolutional_orthogonal_2d convolutional_orthogonal_3d",
    f"{_INTERNAL}.util.deprecation": "deprecated deprecated_arg_values deprecated_args",
    f"{_INTERNAL}.util.nest": "nest=",
    ".contrib.layers:slim": "*",
}
_RNN = {
    ".contrib.rnn": "* _Linear _linear",
    ".contrib.cells": "*",
    ".contrib.block_cells": "*",
    ".contrib.cell_wrappers": "*",
    ".tf:nn.rnn_cell": "*",
    ".tf:nn": "static_bidirectional_rnn static_rnn static_state_saving_rnn",
    f"{_INTERNAL}.ops.rnn": "best_effort_input_batch_size=_best_effort_input_batch_size "
    "transpose_batch_time=_transpose_batch_time",
    f"{_INTERNAL}.ops.rnn_cell_impl": "LayerRNNCell",
}
_SEQ2SEQ = {
    ".contrib.seq2seq.attention": "* _BaseAttentionMechanism _bahdanau_score _compute_attention _luong_score",
    ".contrib.seq2seq.beam_search": "*",
    ".contrib.seq2seq.decoders": "* _transpose_batch_time",
    ".contrib.seq2seq.helpers": "* _unstack_ta",
    ".contrib.seq2seq.loss": "*",
}
_CORE_DISTRIBUTIONS = f"{_INTERNAL}.ops.distributions"
_DISTRIBUTIONS = {
    ".tf:distributions": "*",
    f"{_CORE_DISTRIBUTIONS}.beta": "BetaWithSoftplusConcentration",
    f"{_CORE_DISTRIBUTIONS}.exponential": "ExponentialWithSoftplusRate",
    f"{_CORE_DISTRIBUTIONS}.gamma": "GammaWithSoftplusConcentrationRate",
    f"{_CORE_DISTRIBUTIONS}.laplace": "LaplaceWithSoftplusScale",
    f"{_CORE_DISTRIBUTIONS}.normal": "NormalWithSoftplusScale",
    f"{_CORE_DISTRIBUTIONS}.student_t": "StudentTWithAbsDfSoftplusScale",
    f"{_CORE_DISTRIBUTIONS}.util": "fill_triangular fill_triangular_inverse matrix_diag_transform "
    "reduce_weighted_logsumexp softplus_inverse tridiag",
    ".contrib.distributions": "* bijectors ConditionalTransformedDistribution=TransformedDistribution",
    ".contrib.distributions:successors": "*",
    ".contrib.distributions:stats": "auto_correlation percentile",
}
_EAGER = {
    ".tf": "GradientTape TensorSpec custom_gradient enable_eager_execution executing_eagerly function make_template "
    "in_eager_mode=executing_eagerly py_func=py_function defun=function",
    ".tf:data": "Iterator=make_one_shot_iterator",
    ".tf:keras": "metrics",
    ".tf:train": "Checkpoint",
    f"{_INTERNAL}.eager.backprop": "gradients_function implicit_gradients=implicit_grad "
    "implicit_value_and_gradients=implicit_val_and_grad value_and_gradients_function=val_and_grad_function",
    f"{_INTERNAL}.eager.context": "ASYNC DEVICE_PLACEMENT_EXPLICIT DEVICE_PLACEMENT_SILENT DEVICE_PLACEMENT_WARN SYNC "
    "async_wait execution_mode num_gpus",
    f"{_INTERNAL}.ops.resource_variable_ops": "Variable=ResourceVariable",
    f"{_INTERNAL}.ops.variable_scope": "EagerVariableStore",
    f"{_INTERNAL}.trackable.autotrackable": "Checkpointable=AutoTrackable",
}
_LOOKUP = {
    ".contrib.lookup": "*",
    f"{_INTERNAL}.ops.lookup_ops": "MutableDenseHashTable=DenseHashTable *",
}
_TPU = {".tf:estimator.tpu": "*", ".tf:tpu": "*"}
_LEARN = {
    ".contrib.mnist": "DataSet Datasets dense_to_one_hot extract_images extract_labels load_dataset load_mnist "
    "maybe_download read_data_sets",
    ".contrib.vocabulary": "*",
    ".contrib.namespace": "ModeKeys",
}
_NETS = "alexnet inception inception_v1 inception_v2 inception_v3 overfeat resnet_utils resnet_v1 resnet_v2 vgg"

# For each part: its names, and the files that programs import them from.
_PARTS: dict[str, tuple[dict[str, str], str]] = {
    "cluster_resolver": ({".tf:distribute.cluster_resolver": "*"}, ""),
    "crf": ({".contrib.crf": "*"}, "ops crf"),
    "cudnn_rnn": ({".contrib.block_cells": "CudnnCompatibleGRUCell CudnnCompatibleLSTMCell"}, "ops cudnn_rnn_ops"),
    "data": ({".contrib.data": "*", ".tf:data.experimental": "*", ".tf:data": "*"}, "ops batching interleave_ops"),
    "distributions": (_DISTRIBUTIONS, "ops"),
    "eager": (_EAGER, "tfe"),
    "estimator": ({".tf:estimator": "*", ".tf:estimator.experimental": "*"}, ""),
    "framework": (_FRAMEWORK, "ops framework variables checkpoint_utils tensor_util"),
    "graph_editor": ({".contrib.graph_editor": "*"}, ""),
    "image": ({".contrib.image": "*"}, "ops image_ops"),
    "keras": ({".keras.namespace:INSIDE_TENSORFLOW": "* keras="}, "api"),
    "layers": (_LAYERS, "layers initializers normalization optimizers regularizers"),
    "learn": (_LEARN, "learn base datasets mnist preprocessing text categorical_vocabulary"),
    "legacy_seq2seq": ({".contrib.seq2seq.legacy": "*", ".contrib.seq2seq.legacy_models": "*"}, "ops seq2seq"),
    "lookup": (_LOOKUP, "lookup_ops"),
    "losses": ({".contrib.layers:slim.losses": "*"}, "losses loss_ops"),
    "metrics": (
        {".contrib.layers:slim.metrics": "*", ".tf": "confusion_matrix", ".tf:sets": "*"},
        "ops metrics metric_ops classification",
    ),
    "nn": ({".tf:nn": "conv1d_transpose", f"{_INTERNAL}.ops.nn_ops": "nth_element"}, ""),
    "opt": ({".contrib.opt": "*", ".contrib.scipy_optimizer": "*"}, "training external_optimizer"),
    "predictor": ({".contrib.predictor": "*"}, ""),
    "rnn": (_RNN, "ops core_rnn core_rnn_cell core_rnn_cell_impl fused_rnn_cell gru_ops lstm_ops rnn rnn_cell"),
    "seq2seq": (
        _SEQ2SEQ,
        "ops attention_wrapper basic_decoder beam_search_decoder beam_search_ops decoder helper loss",
    ),
    "signal": ({".tf:signal": "*"}, "ops"),
    "staging": ({f"{_INTERNAL}.ops.data_flow_ops": "MapStagingArea StagingArea"}, ""),
    "summary": ({f"{_INTERNAL}.ops.summary_ops_v2": "* all_summary_ops=all_v2_summary_ops"}, "summary"),
    "tensorboard": ({"tensorboard.plugins.projector": "projector="}, "plugins"),
    "tpu": (_TPU, "tpu tpu_config tpu_estimator tpu_optimizer"),
    "training": (
        {".contrib.hparams": "*", ".contrib.layers:slim.training": "*", ".contrib.layers:slim.train_eval": "*"},
        "training hparam evaluation",
    ),
    "util": ({".tf": "constant_value=get_static_value make_ndarray make_tensor_proto"}, ""),
}


class ModeKeys:
    TRAIN, EVAL, INFER = "train", "eval", "infer"


@functools.cache
def contrib() -> ModuleType:
    parts = {name: _part(name, *entry) for name, entry in _PARTS.items()}
    return lookalike("tensorflow.contrib", {**parts, "slim": Later(_slim)})


def examples() -> ModuleType:
    return package("tensorflow.examples", {".contrib.mnist": "read_data_sets"}, "tutorials mnist input_data")


def _part(name: str, sources: dict[str, str], files: str) -> Later:
    return Later(lambda: package(f"tensorflow.contrib.{name}", sources, f"python {files}"))


def _slim() -> ModuleType:
    def net(name: str) -> Any:
        return Later(lambda: load(f"tf_slim.nets.{name}"))

    nets = lookalike("tensorflow.contrib.slim.nets", {name: net(name) for name in _NETS.split()})
    return package("tensorflow.contrib.slim", _LAYERS, "python slim data", nets=nets)
