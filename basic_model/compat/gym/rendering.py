"""`gym.envs.classic_control.rendering`, on pygame: shapes in a plane whose y axis points up."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from basic_model.compat.lookalike import load

pygame = load("pygame")

RAD2DEG = 180 / np.pi
Points = Sequence[Sequence[float]]


class SimpleImageViewer:
    def __init__(self, display: Any = None, maxwidth: int = 500) -> None:
        self.isopen = False

    def imshow(self, arr: np.ndarray) -> None:
        picture = pygame.surfarray.make_surface(np.swapaxes(arr, 0, 1))
        pygame.display.init()
        window = pygame.display.get_surface()
        if window is None or window.get_size() != picture.get_size():
            window = pygame.display.set_mode(picture.get_size())
        window.blit(picture, (0, 0))
        pygame.display.flip()
        self.isopen = not pygame.event.get(pygame.QUIT)

    def close(self) -> None:
        if self.isopen:
            pygame.display.quit()
        self.isopen = False


class Transform:
    def __init__(self, translation: Any = (0.0, 0.0), rotation: float = 0.0, scale: Any = (1, 1)) -> None:
        self.translation, self.rotation, self.scale = translation, rotation, scale

    def set_translation(self, newx: float, newy: float) -> None:
        self.translation = newx, newy

    def set_rotation(self, new: float) -> None:
        self.rotation = new

    def set_scale(self, newx: float, newy: float) -> None:
        self.scale = newx, newy

    def apply(self, points: np.ndarray) -> np.ndarray:
        angle = np.asarray(self.rotation).item()
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        return (points * self.scale) @ turn + np.hstack(self.translation)


class Geom:
    """A shape. Its transforms apply in the order in which they were added."""

    def __init__(self, v: Points = ()) -> None:
        self.v, self.color, self.linewidth = v, (0.0, 0.0, 0.0), 1.0
        self.attrs: list[Transform] = []

    def add_attr(self, attr: Transform) -> None:
        self.attrs.append(attr)

    def set_color(self, r: float, g: float, b: float, alpha: float = 1) -> None:
        self.color = r, g, b

    def set_linewidth(self, x: float) -> None:
        self.linewidth = x

    def paint(self, surface: Any, outer: Sequence[Transform], color: Any = None) -> None:
        points = np.array(self.v, float).reshape(-1, 2)
        for transform in *self.attrs, *outer:
            points = transform.apply(points)
        rgb = np.round(255 * np.clip(color or self.color, 0, 1))
        self._draw(surface, rgb.tolist(), points.tolist())

    def _draw(self, surface: Any, color: Sequence[float], points: Points) -> None:
        raise NotImplementedError


class FilledPolygon(Geom):
    def _draw(self, surface: Any, color: Sequence[float], points: Points) -> None:
        pygame.draw.polygon(surface, color, points)


class PolyLine(Geom):
    def __init__(self, v: Points, close: bool) -> None:
        super().__init__(v)
        self.close = close

    def _draw(self, surface: Any, color: Sequence[float], points: Points) -> None:
        pygame.draw.lines(surface, color, self.close, points, max(round(self.linewidth), 1))


class Line(PolyLine):
    def __init__(self, start: Any = (0.0, 0.0), end: Any = (0.0, 0.0)) -> None:
        super().__init__([start, end], False)


class Compound(Geom):
    def __init__(self, gs: Sequence[Geom]) -> None:
        super().__init__()
        self.gs = gs

    def paint(self, surface: Any, outer: Sequence[Transform], color: Any = None) -> None:
        for part in self.gs:
            part.paint(surface, [*self.attrs, *outer], color or self.color)


def make_polygon(v: Points, filled: bool = True) -> Geom:
    return FilledPolygon(v) if filled else PolyLine(v, True)


def make_polyline(v: Points) -> Geom:
    return PolyLine(v, False)


def make_circle(radius: float = 10, res: int = 30, filled: bool = True) -> Geom:
    angles = np.linspace(0, 2 * np.pi, res, endpoint=False)
    return make_polygon((radius * np.stack([np.cos(angles), np.sin(angles)], 1)).tolist(), filled)


def make_capsule(length: float, width: float) -> Geom:
    radius, far_end = width / 2, make_circle(width / 2)
    far_end.add_attr(Transform((length, 0)))
    body = make_polygon([(0, -radius), (0, radius), (length, radius), (length, -radius)])
    return Compound([body, make_circle(radius), far_end])


class Viewer(SimpleImageViewer):
    def __init__(self, width: int, height: int, display: Any = None) -> None:
        super().__init__()
        self.width, self.height, self.transform = int(width), int(height), Transform()
        self.geoms: list[Geom] = []
        self.onetime_geoms: list[Geom] = []

    def set_bounds(self, left: float, right: float, bottom: float, top: float) -> None:
        x, y = self.width / (right - left), self.height / (top - bottom)
        self.transform = Transform((-left * x, -bottom * y), scale=(x, y))

    def add_geom(self, geom: Geom) -> None:
        self.geoms.append(geom)

    def add_onetime(self, geom: Geom) -> None:
        self.onetime_geoms.append(geom)

    def render(self, return_rgb_array: bool = False) -> Any:
        surface = pygame.Surface((self.width, self.height))
        surface.fill("white")
        for geom in *self.geoms, *self.onetime_geoms:
            geom.paint(surface, [self.transform])
        self.onetime_geoms = []
        picture = np.ascontiguousarray(pygame.surfarray.array3d(surface).swapaxes(0, 1)[::-1])
        if return_rgb_array:
            return picture
        self.imshow(picture)
        return self.isopen

    def draw_circle(self, radius: float = 10, res: int = 30, filled: bool = True, **attrs: Any) -> Geom:
        return self._once(make_circle(radius, res, filled), **attrs)

    def draw_polygon(self, v: Points, filled: bool = True, **attrs: Any) -> Geom:
        return self._once(make_polygon(v, filled), **attrs)

    def draw_polyline(self, v: Points, **attrs: Any) -> Geom:
        return self._once(make_polyline(v), **attrs)

    def draw_line(self, start: Any, end: Any, **attrs: Any) -> Geom:
        return self._once(Line(start, end), **attrs)

    def _once(self, geom: Geom, color: Any = (0, 0, 0), linewidth: float = 1) -> Geom:
        geom.set_color(*color)
        geom.set_linewidth(linewidth)
        self.add_onetime(geom)
        return geom
