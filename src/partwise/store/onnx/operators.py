"""Replacements for the operators that some runtime lacks or gets wrong.

OpenCV can't compare booleans. The others are missing from the list of ONNX Runtime's WebGPU
provider, which would hand each of them back to the CPU, unless their function says otherwise.
"""

from collections.abc import Callable
from typing import Any

from onnxscript import ir
from onnxscript.rewriter import pattern, rewrite

Operators = Any  # The rewriter's builder, with a method for each ONNX operator.
Value = Any
FLOAT, BOOL = ir.DataType.FLOAT, ir.DataType.BOOL
REDUCTIONS = ("ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")


def with_common_operators(model: ir.Model) -> ir.Model:
    binary: dict[str, Callable[..., Value]] = {
        "And": lambda op, a, b: op.Cast(op.Mul(*_as_floats(op, a, b)), to=BOOL),
        "Or": lambda op, a, b: op.Cast(op.Add(*_as_floats(op, a, b)), to=BOOL),
        "Max": lambda op, a, b: op.Where(op.Greater(a, b), a, b),
        "Min": lambda op, a, b: op.Where(op.Less(a, b), a, b),
    }
    rules = [pattern.RewriteRule(_binary(name), rule) for name, rule in binary.items()]
    rules += [
        pattern.RewriteRule(
            _binary("Equal"),
            lambda op, a, b: op.Equal(*_as_floats(op, a, b)),
            lambda _, a, b: BOOL in (a.dtype, b.dtype),
        ),
        pattern.RewriteRule(lambda op, a, b: op.Mod(a, b, fmod=0), _remainder),
        pattern.RewriteRule(lambda op, a: op.Sign(a), _sign),
        pattern.RewriteRule(lambda op, a: op.Round(a), _rounded),
        pattern.RewriteRule(lambda op, a: op.Log(op.Sigmoid(a)), _log_sigmoid),
    ]
    rules += map(_unfused_reduction, REDUCTIONS)
    return rewrite(model, rules)


def _binary(name: str) -> Callable[..., Value]:
    return lambda op, a, b: getattr(op, name)(a, b)


def _unfused_reduction(name: str) -> pattern.RewriteRule:
    """OpenVINO 2026 joins a reduction of three axes with the scale or shift that follows it, and
    then applies that along the batch. A Squeeze between the two keeps them apart."""
    return pattern.RewriteRule(
        lambda op, a, axes: getattr(op, name)(a, axes, keepdims=0),
        lambda op, a, axes: op.Squeeze(getattr(op, name)(a, axes, keepdims=1), axes),
        lambda _, a, axes: a.shape is not None and len(a.shape) == 3,
    )


def _as_floats(op: Operators, *values: Value) -> list[Value]:
    return [op.Cast(value, to=FLOAT) for value in values]


def _remainder(op: Operators, a: Value, b: Value) -> Value:
    """Of integers, with the sign of `b`. Div rounds towards zero, which leaves that of `a`."""
    rest = op.Sub(a, op.Mul(op.Div(a, b), b))
    return op.Where(op.Less(op.Mul(rest, b), _constant(op, 0, a)), op.Add(rest, b), rest)


def _sign(op: Operators, a: Value) -> Value:
    zero = _constant(op, 0, a)
    return op.Sub(op.Cast(op.Greater(a, zero), to=a.dtype), op.Cast(op.Less(a, zero), to=a.dtype))


def _rounded(op: Operators, a: Value) -> Value:
    """A half goes up, where Round takes it to the even side."""
    return op.Floor(op.Add(a, _constant(op, 0.5, a)))


def _log_sigmoid(op: Operators, a: Value) -> Value:
    """min(a, 0) − log(1 + exp(−|a|)). Some runtimes' Sigmoid is 0 below −18, whose Log is −∞."""
    tail = op.Log(op.Add(op.Exp(op.Neg(op.Abs(a))), _constant(op, 1, a)))
    return op.Neg(op.Add(op.Relu(op.Neg(a)), tail))


def _constant(op: Operators, number: float, like: Value) -> Value:
    return op.Constant(value=ir.tensor(number, dtype=like.dtype))
