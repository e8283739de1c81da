"""Programs that overwrite their callers' arrays, as a KV cache needs."""

import assay
import numpy as np
import pytest
from assay import ops

CACHE = """dim T = 1..12
dim M = 0..3
input cache: f32[2, T, 20]
input at: i64[M]
input fresh: f32[2, M, 20]
filled = index_copy(cache, at, fresh, axis=1)
y = sum({}, axis=1)
output filled into cache
output y
"""


def arrays():
    return {
        "cache": np.ones((2, 5, 20), np.float32),
        "at": np.array([4, 1]),
        "fresh": np.full((2, 2, 20), 3, np.float32),
    }


def rules(program):
    return [step.rule for step in program.evidence.record.steps]


@pytest.fixture(scope="module")
def program():
    return assay.compile(CACHE.format("filled"), backend="cpu", in_place=True)


def test_only_the_named_slots_are_written_and_later_steps_read_them_there(program):
    given = arrays()
    results = program(**given)
    assert given["cache"][0, :, 0].tolist() == [1, 3, 1, 1, 3]
    assert list(results) == ["y"] and (results["y"] == 9).all()
    assert rules(program)[0] == "cpu.scatter" and len(rules(program)) == 2


def test_by_default_the_callers_array_is_left_alone():
    given = arrays()
    results = assay.compile(CACHE.format("filled"), backend="cpu")(**given)
    assert (given["cache"] == 1).all() and results["filled"][0, :, 0].tolist() == [1, 3, 1, 1, 3]


def test_a_later_use_of_the_old_values_still_sees_them():
    given = arrays()
    results = assay.compile(CACHE.format("filled - cache"), backend="cpu", in_place=True)(**given)
    assert (results["y"] == 4).all() and given["cache"][1, :, 0].tolist() == [1, 3, 1, 1, 3]


def test_an_index_out_of_range_changes_nothing(program):
    given = arrays() | {"at": np.array([1, 5])}
    with pytest.raises(assay.Error, match="5"):
        program(**given)
    assert (given["cache"] == 1).all()


def test_an_array_that_a_write_would_not_reach_is_refused(program):
    given = arrays()
    locked = np.broadcast_to(given["cache"], (2, 5, 20))
    for cache in (locked, given["cache"].tolist(), given["cache"].astype(">f4")):
        with pytest.raises(TypeError, match="'cache' is overwritten in place"):
            program(**given | {"cache": cache})
    with pytest.raises(assay.Error, match="its strides must be"):
        program(**given | {"cache": np.asfortranarray(given["cache"])})
    inside = given["cache"].reshape(-1)[:80].reshape(2, 2, 20)
    with pytest.raises(assay.Error, match="may not overlap that of 'fresh'"):
        program(**given | {"fresh": inside})


def test_a_function_says_which_input_it_overwrites():
    def count(totals, x):
        assay.overwrite(totals, totals + x)
        return ops.sum(totals)

    totals, x = np.zeros(3, np.float32), np.ones(3, np.float32)
    counter = assay.compile(count, backend="cpu", in_place=True)
    assert [counter(totals, x)["y"] for _ in range(3)] == [0, 3, 6]
    assert totals.tolist() == [3, 3, 3]


@pytest.mark.parametrize("dynamic", [False, True])
def test_torch_compile_writes_a_static_cache_where_it_is(dynamic):
    torch = pytest.importorskip("torch")
    from assay import torch_backend

    def step(cache, at, fresh):
        cache.index_copy_(2, at, fresh * 2)
        return (fresh @ cache.transpose(2, 3)).softmax(-1) @ cache

    torch._dynamo.reset()
    torch_backend.evidence.clear()
    torch_backend.unsupported.clear()
    compiled = torch.compile(step, backend=torch_backend.backend, fullgraph=True, dynamic=dynamic)
    ours, theirs = torch.zeros(1, 3, 8, 16), torch.zeros(1, 3, 8, 16)
    for slot in range(3):
        at, fresh = torch.tensor([slot]), torch.randn(1, 3, 1, 16)
        torch.testing.assert_close(compiled(ours, at, fresh), step(theirs, at, fresh))
        assert torch.equal(ours, theirs)
    (evidence,) = torch_backend.evidence
    written = [each.rule for each in evidence.record.steps if each.memory.startswith("into")]
    assert written == ["cpu.scatter"] and not torch_backend.unsupported


@pytest.mark.parametrize("dynamic", [False, True])
def test_torch_compile_writes_a_copy_of_an_input_that_is_misaligned_or_overlaps(dynamic):
    torch = pytest.importorskip("torch")
    from assay import torch_backend

    def step(total, x):
        doubled = x * 2
        total += doubled
        return doubled + total

    def apart():
        return torch.ones(6), torch.arange(6.0)

    def misaligned():
        return torch.frombuffer(bytearray(25), dtype=torch.float32, offset=1), torch.arange(6.0)

    def overlapping():
        memory = np.arange(9, dtype=np.float32)
        return torch.from_numpy(memory[3:]), torch.from_numpy(memory[:6])

    torch._dynamo.reset()
    torch_backend.evidence.clear()
    compiled = torch.compile(step, backend=torch_backend.backend, fullgraph=True, dynamic=dynamic)
    for inputs in (apart, misaligned, overlapping):
        ours, theirs = inputs(), inputs()
        assert compiled(*ours).tolist() == step(*theirs).tolist()
        assert [each.tolist() for each in ours] == [each.tolist() for each in theirs]
    (evidence,) = torch_backend.evidence
    assert any(each.memory.startswith("into") for each in evidence.record.steps)


def test_autograd_hears_of_a_write_and_a_misaligned_tensor_is_refused():
    torch = pytest.importorskip("torch")
    text = "input c: f32[4]\ny = c + 1\noutput y into c\n"
    adds = assay.compile(text, backend="cpu", in_place=True)
    c, w = torch.zeros(4), torch.ones(4, requires_grad=True)
    loss = (w * c).sum()
    assert adds(c=c) == {} and c.tolist() == [1] * 4
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(TypeError, match="aligned"):
        adds(c=torch.frombuffer(bytearray(17), dtype=torch.float32, offset=1))


def test_a_call_that_fails_changes_its_input_at_most_once():
    torch = pytest.importorskip("torch")
    from assay import torch_backend

    def look_up(count, table, at):
        count += 1
        return table[at + count]

    compiled = torch.compile(look_up, backend=torch_backend.backend, dynamic=True)
    count = torch.zeros(1, dtype=torch.int64)
    with pytest.raises(assay.Error):
        compiled(count, torch.ones(5), torch.tensor([1, 4, 2]))
    assert count.item() <= 1
