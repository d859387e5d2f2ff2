"""The callbacks of 1.15's `tf.keras` that tf-keras has changed."""

from typing import Any

from basic_model.compat.lookalike import load

_CALLBACKS = load("tf_keras.src.callbacks")
_begin_stopping = _CALLBACKS.EarlyStopping.on_train_begin
_NOT_METRICS = ("batch", "num_steps", "size")

Logs = dict[str, Any] | None


def restore() -> None:
    _CALLBACKS.History.on_train_begin = _begin_history
    _CALLBACKS.EarlyStopping.on_train_begin = _begin_at_baseline
    _CALLBACKS.EarlyStopping.on_epoch_end = _stop_without_progress
    _CALLBACKS.EarlyStopping.on_train_end = _report_stop
    load("tf_keras.src.callbacks_v1").TensorBoard._log_metrics = _log_metrics


def _begin_history(history: Any, logs: Logs = None) -> None:
    history.epoch, history.history = [], {}


def _begin_at_baseline(stopping: Any, logs: Logs = None) -> None:
    _begin_stopping(stopping, logs)
    if stopping.baseline is not None:
        stopping.best = stopping.baseline


def _stop_without_progress(stopping: Any, epoch: int, logs: Logs = None) -> None:
    """`EarlyStopping.on_epoch_end`, which may stop after one epoch, and restores the best weights only if it stops."""
    score = stopping.get_monitor_value(logs)
    if score is None:
        return
    if stopping._is_improvement(score, stopping.best):
        stopping.best, stopping.wait = score, 0
        if stopping.restore_best_weights:
            stopping.best_weights = stopping.model.get_weights()
        return
    stopping.wait += 1
    if stopping.wait >= stopping.patience:
        stopping.stopped_epoch = epoch
        stopping.model.stop_training = True
        if stopping.best_weights is not None:
            stopping.model.set_weights(stopping.best_weights)


def _report_stop(stopping: Any, logs: Logs = None) -> None:
    if stopping.verbose and stopping.stopped_epoch:
        print(f"Epoch {stopping.stopped_epoch + 1:05d}: early stopping")


def _log_metrics(board: Any, logs: Logs, prefix: str, step: int) -> None:
    """Write scalars to TensorBoard. Programs' subclasses of the callback `TensorBoard` call this."""
    metrics = {prefix + name: value for name, value in (logs or {}).items() if name not in _NOT_METRICS}
    board._write_custom_summaries(step, metrics)
