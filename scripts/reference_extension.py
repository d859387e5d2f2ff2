"""Has the API reference show `@derived` methods as the attributes that they are."""

from typing import Any

import griffe


class DerivedAttributes(griffe.Extension):
    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        for name, member in list(cls.members.items()):
            if isinstance(member, griffe.Function) and any(str(item.value) == "derived" for item in member.decorators):
                cls.set_member(name, griffe.Attribute(name, lineno=member.lineno, docstring=member.docstring))
