"""What a single call needs before the bridge takes it, if its graph is in the style of TensorFlow 1.x.

`unroll.py` takes out its loops, `path.py` its conds, and `resource_copy.py` its reference variables. The session still
makes its random draws between the stages of the call (`stages.py`), and its summaries afterwards (`summaries.py`).
"""
