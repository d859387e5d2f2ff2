from .checker import check as check
from .runner import run as run
