"""Every public function, class and method has a full numpydoc docstring whose example runs."""

import doctest
import inspect
import re

import pytest

import weuclid as we

docscrape = pytest.importorskip("numpydoc.docscrape")
for module_name in ("pandas", "sklearn"):
    pytest.importorskip(module_name)


def collect_public_objects():
    """Map each public name to its object. Members inherited from scikit-learn are left out."""
    objects = {name: getattr(we, name) for name in dir(we) if callable(getattr(we, name))}
    objects |= {f"metrics.{name}": getattr(we.metrics, name) for name in we.metrics.__all__}
    for public_class in filter(inspect.isclass, [*objects.values()]):
        for base in public_class.__mro__:
            for name, member in vars(base).items():
                is_own = base.__module__.startswith("weuclid") and not name.startswith("_")
                is_method = inspect.isfunction(member) or isinstance(member, property)
                # scikit-learn wraps some methods of each subclass.
                if is_own and is_method and not is_from_sklearn(member):
                    objects[f"{base.__name__}.{name}"] = member
    return objects


def is_from_sklearn(member):
    return getattr(member, "__module__", "").startswith("sklearn")


PUBLIC_OBJECTS = collect_public_objects()
RESULT_CLASSES = (we.Matches, we.Neighbors)  # returned by functions, never constructed by users


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_describes_the_signature(name):
    public_object = PUBLIC_OBJECTS[name]
    sections = docscrape.NumpyDocString(inspect.getdoc(public_object) or "")
    assert any(sections["Summary"])
    if inspect.isclass(public_object):
        assert sections["Attributes"]
    if isinstance(public_object, property) or public_object in RESULT_CLASSES:
        return
    signature = inspect.signature(public_object)
    entries = sections["Parameters"]
    documented = [word for entry in entries for word in re.findall(r"\w+", entry.name)]
    assert sorted(documented) == sorted(signature.parameters.keys() - {"self"})
    assert [entry.name for entry in entries if not entry.desc] == []
    if signature.return_annotation not in (None, "None"):
        assert sections["Returns"]


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_example_runs(name):
    text = inspect.getdoc(PUBLIC_OBJECTS[name]) or ""
    assert docscrape.NumpyDocString(text)["Examples"]
    example = doctest.DocTestParser().get_doctest(text, {}, name, name, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert attempted > 0
    assert failed == 0
