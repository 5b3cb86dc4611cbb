import json

import pytest

import mxnet as mx
from mxnet import nd, profiler

pytestmark = pytest.mark.skipif(not mx._core.HAS_PROFILER, reason="built without the profiler")


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "trace.json"
    profiler.set_config(profile_all=True, filename=path)
    profiler.dumps(reset=True)
    profiler.set_state("run")
    yield path
    profiler.dump()


def totals(**options):
    return json.loads(profiler.dumps(format="json", **options))


def test_operators_are_counted_only_while_running(trace):
    x = nd.ones(100)
    x.attach_grad()
    with mx.autograd.record():
        y = nd.exp(nd.exp(x))
    y.backward()
    profiler.pause()
    nd.exp(x)
    profiler.resume()
    profiler.set_state("stop")
    nd.exp(x)
    operators = totals(sort_by="count", ascending=True)["Time"]["operator"]
    assert operators["exp"]["Count"] == operators["_backward_exp"]["Count"] == 2
    assert next(iter(operators)) == "_ones"
    assert "_backward_exp" in profiler.dumps(reset=True) and totals()["Time"] == {}


def test_plan_steps_and_memory(trace):
    function = mx._core.CompiledSymbol(mx.sym.exp(mx.sym.var("x")), ["x"])
    results = [function([nd.arange(100_000)]) for _ in range(3)]
    found = totals()
    assert found["Time"]["plan"]["exp"]["Count"] == len(results)
    assert found["Memory"]["Device Storage"]["Memory: cpu/0"]["Max"] >= 3 * 400


def test_the_trace_holds_scopes_counters_and_markers(trace):
    domain = profiler.Domain("mine")
    counter = domain.new_counter("items", 5)
    with domain.new_task("step"):
        nd.ones(1)
        counter += 2
    domain.new_marker("done").mark()
    profiler.dump()
    events = {event["name"]: event for event in json.loads(trace.read_text())["traceEvents"]}
    step, ones = events["step"], events["_ones"]
    assert step["tid"] == ones["tid"] and step["ts"] <= ones["ts"] <= step["ts"] + step["dur"]
    assert (events["items"]["args"], events["done"]["ph"]) == ({"items": 7}, "i")


def test_bad_settings_raise():
    with pytest.raises(ValueError, match="profile_everything"):
        profiler.set_config(profile_everything=True)
    with pytest.raises(ValueError, match="sort_by"):
        profiler.dumps(sort_by="name")


def test_the_body_of_a_loop_runs_from_a_plan(trace):
    x = mx.sym.var("x")
    _, (last,) = mx.sym.contrib.while_loop(lambda x: x < 100, lambda x: ([], [2 * x + 1]), [x], 50)
    assert last.eval(x=nd.array([0]))[0].asscalar() == 127
    assert totals()["Time"]["operator"]["_mul_scalar"]["Count"] < 7
