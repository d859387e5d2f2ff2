"""The names that `unittest` lost in Python 3.12 and 3.13."""

from collections.abc import Mapping
from typing import Any

_RENAMED_ASSERTIONS = {
    "assert_": "assertTrue",
    "assertAlmostEquals": "assertAlmostEqual",
    "assertEquals": "assertEqual",
    "assertNotAlmostEquals": "assertNotAlmostEqual",
    "assertNotEquals": "assertNotEqual",
    "assertNotRegexpMatches": "assertNotRegex",
    "assertRaisesRegexp": "assertRaisesRegex",
    "assertRegexpMatches": "assertRegex",
    "failIf": "assertFalse",
    "failIfAlmostEqual": "assertNotAlmostEqual",
    "failIfEqual": "assertNotEqual",
    "failUnless": "assertTrue",
    "failUnlessAlmostEqual": "assertAlmostEqual",
    "failUnlessEqual": "assertEqual",
    "failUnlessRaises": "assertRaises",
}


def mend_unittest(unittest: Any) -> None:
    def loader(prefix: str) -> Any:
        made = unittest.TestLoader()
        made.testMethodPrefix = prefix
        return made

    for old, new in _RENAMED_ASSERTIONS.items():
        setattr(unittest.TestCase, old, getattr(unittest.TestCase, new))
    unittest.TestCase.assertDictContainsSubset = _assert_contains_subset
    unittest.findTestCases = lambda module, prefix="test": loader(prefix).loadTestsFromModule(module)
    unittest.getTestCaseNames = lambda case, prefix: loader(prefix).getTestCaseNames(case)
    unittest.makeSuite = lambda case, prefix="test": loader(prefix).loadTestsFromTestCase(case)


def _assert_contains_subset(
    case: Any, subset: Mapping[Any, Any], dictionary: Mapping[Any, Any], msg: str | None = None
) -> None:
    case.assertEqual(dict(subset), {key: dictionary[key] for key in subset if key in dictionary}, msg)
