"""`atari_py`, on `ale_py`."""

from typing import Any

import numpy as np

from basic_model.support.extras import import_extra

__all__ = ["ALEInterface", "get_game_path", "list_games"]

_ale: Any = import_extra("ale_py", "atari")
_Today: Any = _ale.ALEInterface


def list_games() -> list[str]:
    return list(_ale.roms.get_all_rom_ids())


def get_game_path(game_name: str) -> str:
    if game_name not in list_games():
        raise ValueError(f"There is no Atari game {game_name!r}. `atari_py.list_games()` has their names.")
    return str(_ale.roms.get_rom_path(game_name))


class ALEInterface(_Today):
    def getMinimalActionSet(self) -> np.ndarray:
        return np.array([action.value for action in super().getMinimalActionSet()], np.int32)

    def getLegalActionSet(self) -> np.ndarray:
        return np.array([action.value for action in super().getLegalActionSet()], np.int32)

    def getScreenDims(self) -> tuple[int, int]:
        height, width = super().getScreenDims()
        return width, height

    def getScreenGrayscale(self, screen_data: np.ndarray | None = None) -> np.ndarray:
        return _filled(screen_data, super().getScreenGrayscale()[..., None])

    def getScreenRGB2(self, screen_data: np.ndarray | None = None) -> np.ndarray:
        return _filled(screen_data, super().getScreenRGB())


def _filled(buffer: np.ndarray | None, screen: np.ndarray) -> np.ndarray:
    if buffer is None:
        return screen
    buffer[...] = screen.reshape(buffer.shape)
    return buffer
