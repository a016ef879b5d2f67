"""Runs a graph in NumPy. Each derivative would take seconds to compile, and the rules have hundreds of cases."""

import numpy as np
import scipy.special
import torch

from batchgemm.call.cache import CALLS
from batchgemm.core.call import Call
from batchgemm.derivatives.operators import _OneRoutine, _signature_of_one
from batchgemm.fusion.recording import Recording, traced_routine

_FUNCTIONS = {
    **{"sub": np.subtract, "mul": np.multiply, "neg": np.negative, "lt": np.less, "le": np.less_equal, "eq": np.equal},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert, "select": np.where},
    **{"erf": scipy.special.erf, "erfc": scipy.special.erfc, "div": np.divide},
}


def _indices(shape, index_map):
    """They follow one axis for the batch."""
    grid = np.indices(shape, sparse=True)
    places = [start + step * grid[axis] if step else start for start, step, axis in index_map]
    return slice(None), *(np.broadcast_to(place, shape) for place in places)


def _routine(node, operands, scalars):
    """On our own kernels, which other tests have compiled."""
    call = node.detail
    signature = call.signature(None)
    routine = traced_routine(call.routine.name, tuple(each.name for each in signature.inputs), _signature_of_one)
    found = CALLS.run(Call(routine, tuple(operands), (_OneRoutine(call, False, True),), None, scalars))
    results, info = found if signature.checks else (found, np.zeros(1))
    results = results if isinstance(results, tuple) else (results,)
    named = dict(zip((result.name for result in signature.results), results, strict=True))
    return named | {"info": info, "rcond": np.ones(info.shape)}


def _value(node, operands, arguments, scalars):
    name, _, shape, dtype, detail = node
    if name == "argument":
        return arguments[detail]
    if name in ("number", "literal"):
        return np.array(detail.value_in(scalars) if name == "number" else detail[0])
    if name in ("constant", "index"):
        return np.frombuffer(detail, dtype).reshape(shape) if name == "constant" else np.arange(shape[0])
    if name == "view":
        return operands[0][_indices(shape, detail)] if detail else operands[0].reshape(-1, *[1] * len(shape))
    if name == "assembly":
        whole = np.zeros((len(operands[0]), *shape), dtype)
        for part, places in zip(operands, detail, strict=True):
            whole[_indices(part.shape[1:], places)] = part
        return whole
    if name in ("product", "sum", "prod", "max", "min"):
        terms, function = (operands[0] * operands[1], np.sum) if name == "product" else (operands[0], getattr(np, name))
        return function(terms, tuple(range(-detail, 0)))
    if name == "reshape":
        return operands[0].reshape(len(operands[0]), *shape)
    if name == "result":
        return operands[0][detail]
    if name == "complex":
        return np.stack(operands, -1).view(dtype)[..., 0]
    if name in ("mark", "convert"):
        return operands[0]
    return (_FUNCTIONS.get(name) or getattr(np, name))(*operands)


def interpreted(recording, arrays, scalars):
    batches = [array.shape[: array.ndim - len(member)] for array, member in zip(arrays, recording.members, strict=True)]
    batch = np.broadcast_shapes(*batches)
    count = int(np.prod(batch))
    pairs = zip(arrays, recording.members, strict=True)
    arguments = [np.broadcast_to(array, batch + member).reshape(count, *member) for array, member in pairs]
    values = []
    for node in recording.graph.nodes:
        operands = [values[operand] for operand in node.operands]
        if node.name == "routine":
            values.append(_routine(node, operands, scalars))
        else:
            with np.errstate(all="ignore"):
                value = np.asarray(_value(node, operands, arguments, scalars)).astype(node.dtype)
            values.append(np.broadcast_to(value, (count, *node.shape)))
    results = []
    for root, sources in recording.results:
        own = np.broadcast_shapes(*(batches[source] for source in sources))
        whole = values[root].reshape(batch + values[root].shape[1:])
        results.append(np.array(whole[(*[0] * (len(batch) - len(own)), *map(slice, own))]))
    return results


class Interpreter:
    """It stands for the cache of calls, and leaves all but graphs to that."""

    def replay(self, call):
        if not isinstance(recording := call.options[0], Recording):
            return CALLS.replay(call)
        arrays = [
            np.zeros(each.shape, each.new_zeros(1).clone().numpy().dtype)
            if each._is_zerotensor()
            else each.numpy(force=True)
            for each in call.arrays
        ]
        results = tuple(map(torch.from_numpy, interpreted(recording, arrays, call.scalars)))
        return results if len(results) > 1 else results[0]

    run = staticmethod(CALLS.run)
