"""Print the value of `TF_ENABLE_ONEDNN_OPTS` that TensorFlow doesn't choose on this machine."""

from basic_model.graph.private_api import uses_onednn

if __name__ == "__main__":
    print(int(not uses_onednn()))
