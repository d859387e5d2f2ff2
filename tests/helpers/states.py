import json

from basic_model.storage.state_codec import decode, encode


def through_disk(state):
    """The state as a checkpoint would give it back."""
    arrays = {}
    text = json.dumps(encode(state, arrays), allow_nan=False)
    return decode(json.loads(text), lambda name: arrays[name].copy())
