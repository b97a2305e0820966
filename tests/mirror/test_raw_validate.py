"""Raw validate is ACL's own verdict."""

import functools
import re
from pathlib import Path

import pytest
from helpers import F32, IN_PROCESS, RELU, needs_class

import acl_py as acl
from acl_py._mirror.catalogue import native_of
from acl_py._values.option import map_tensors

TEXT = Path(__file__).with_name("validate_verdicts.txt").read_text()
TABLES = {name: rows.splitlines() for name, rows in re.findall(r"^\[(\w+)\]\n((?:[+-].*\n)+)", TEXT, re.M)}
BUILD = acl.build_info()
each_table = pytest.mark.parametrize("name", [pytest.param(name, marks=needs_class(name)) for name in TABLES])
for_the_suite_s_release = pytest.mark.deselect_if(
    BUILD.version != "24.11" or "v7" in BUILD.options.get("arch", ""),
    reason="the tables are for 64-bit 24.11",
)


def info(data_type, *shape, layout=acl.DataLayout.NCHW, channels=1, q=(), constant=True):
    made = acl.TensorInfo(shape, channels, data_type, layout, acl.QuantizationInfo(*q))
    return made.set_are_values_constant(constant)


def changed(option, **fields):
    for name, value in fields.items():
        setattr(option, name, value)
    return option


class Names(dict):
    def __missing__(self, name):
        return getattr(acl, name)


def arguments_of(row):
    names = Names({kind.name: functools.partial(info, kind) for kind in acl.DataType})
    names.update(acl.DataLayout.__members__, EMPTY=acl.TensorInfo(), changed=changed)
    return eval(f"[{row[2:]}]", {}, names)


def test_every_row_is_read():
    assert sum(map(len, TABLES.values())) == len(re.findall(r"^[^#\[\n]", TEXT, re.M)) > 500


@each_table
@for_the_suite_s_release
def test_it_agrees_with_the_validation_suite(name):
    with acl.raw():
        verdicts = [
            "-+"[bool(getattr(acl, name).validate(*arguments_of(row)))] + row[1:] for row in TABLES[name]
        ]
    assert verdicts == TABLES[name]


@each_table
@for_the_suite_s_release
def test_so_does_raw_configure_where_it_has_no_output_to_fill_in(name):
    def tensor(info, _):
        made = acl.Tensor()
        made.allocator().init(info)
        return made

    native = native_of(getattr(acl, name))
    for row in (row for row in TABLES[name] if row[0] == "+" or "EMPTY" not in row):
        infos = native.match(tuple(arguments_of(row)), {}, to_validate=True)[1]
        try:
            with acl.raw():
                getattr(acl, name)().configure(
                    *(infos if native.takes_pack else map_tensors(infos, "", tensor))
                )
        except acl.ValidationError as error:
            assert row[0] == "-", f"{row}: {error}"
        else:
            assert row[0] == "+", row


def test_an_empty_output_is_for_acl_to_judge():
    a, b, empty = info(F32, 3, 2), info(F32, 4, 3), acl.TensorInfo()
    assert acl.NEFullyConnectedLayer.validate(a, info(F32, 3, 4), None, empty)
    with acl.raw():
        assert acl.NEActivationLayer.validate(a, empty, RELU)
        assert not acl.NEFullyConnectedLayer.validate(a, b, None, empty)
    assert empty == acl.TensorInfo()


@pytest.mark.deselect_if(IN_PROCESS, reason="raw ACL may crash")
@pytest.mark.parametrize(
    "odd",
    [acl.TensorInfo(), acl.TensorInfo(1, F32), info(F32, 2, layout=acl.DataLayout.UNKNOWN, channels=3)],
    ids=["empty", "no shape", "no layout"],
)
@for_the_suite_s_release
def test_nonsense_gets_acl_s_words_and_none_of_ours(odd):
    for name in filter(functools.partial(hasattr, acl), TABLES):
        native = native_of(layer := getattr(acl, name))
        overload, infos = native.match(tuple(arguments_of(TABLES[name][0])), {}, to_validate=True)
        with acl.raw():
            try:
                status = layer.validate(*map_tensors(infos, "", lambda *_: odd))
            except acl.WorkerError:
                continue
        assert not status.error_description().startswith(name)
