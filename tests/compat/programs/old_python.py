"""What Python has dropped up to 3.13. It passes on Python 3.7 too."""

import aifc
import array
import asyncore
import cgi
import codecs
import configparser
import imghdr
import imp
import io
import json
import locale
import math
import pickle
import pipes
import pkgutil
import random
import sunau
import sys
import unittest
from distutils.util import strtobool
from distutils.version import LooseVersion
from pathlib import Path
from xml.etree import ElementTree

import pkg_resources

folder = Path(sys.argv[1])
plugin = folder / "plugin.py"
plugin.write_bytes(b"rate = 3\r\n")

assert imp.load_source("settings", str(plugin)).rate == 3
((finder, name, _),) = pkgutil.iter_modules([str(folder)])
assert finder.find_module(name).load_module(name).rate == 3
assert pipes.quote("a b") == "'a b'"
assert imghdr.what(None, b"GIF89a") == "gif"
assert cgi.escape("<'\">") == "&lt;'\"&gt;"
assert cgi.escape("'\"", True) == "'&quot;"
assert all(map(callable, [aifc.open, sunau.open, asyncore.loop]))
assert LooseVersion("1.9") < LooseVersion("1.15")
assert strtobool("yes") == 1
assert pkg_resources.parse_version("1.9") < pkg_resources.parse_version("1.15")

parser = configparser.SafeConfigParser()
parser.readfp(io.StringIO("[a]\nb = 1\nc = %(b)s0"))
assert parser.getint("a", "c") == 10
assert json.loads("[1]", encoding="utf8") == json.load(io.StringIO("[1]"), encoding="utf8") == [1]
assert locale.format("%d", 12) == "12"
assert math.factorial(4.0) == 24
assert array.array("b", [1, 2]).tostring() == b"\1\2"
tree = ElementTree.fromstring("<a><b><c/></b><c/></a>")
assert [child.tag for child in tree.getchildren()] == ["b", "c"]
assert len([*tree.getiterator("c"), *ElementTree.ElementTree(tree).getiterator("c")]) == 4


class Reader:
    opener = open


with Reader().opener(plugin, "rU") as text, codecs.open(str(plugin), "U", "utf8") as raw:
    assert (text.read(), raw.read()) == ("rate = 3\n", "rate = 3\r\n")
assert pickle.loads(pickle.dumps(open)) is open

random.seed(1)
assert random.randint(0, 1e6) == random.Random(1).randrange(1e6 + 1) == 140891
assert random.Random(1).randrange(0.0, 1e2, 5.0) == 20
assert random.Random(frozenset()).random() == random.Random(frozenset()).random()
assert random.Random().sample({1: 2}.keys(), 1) == [1]
order = list(range(5))
random.shuffle(order, lambda: 0.3)
assert order == [3, 2, 0, 4, 1]


class Assertions(unittest.TestCase):
    def test_old_names(self):
        self.assertEquals(1, 1)  # noqa: UP005
        self.assertDictContainsSubset({1: 2}, {1: 2, 3: 4})
        self.assertRaises(AssertionError, self.assertEquals, 1, 2)
        self.assertRaises(AssertionError, self.assertDictContainsSubset, {1: 2}, {1: 3})
        self.assertRaises(AssertionError, self.assertDictContainsSubset, {1: 2}, {})
        self.assertRaises((TypeError, ValueError), random.randint, 0, 1.5)
        self.assertRaisesRegexp(ValueError, "literal", int, "x")  # noqa: UP005


result = unittest.TextTestRunner().run(unittest.makeSuite(Assertions))
assert (result.testsRun, result.wasSuccessful()) == (1, True)
