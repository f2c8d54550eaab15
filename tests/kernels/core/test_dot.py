"""What the dot steps come to on Arm, compiled from any machine."""

import re

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
from llvmlite import ir

from blockmatch.kernels.block import cost
from blockmatch.kernels.core import dot
from blockmatch.kernels.core.jit import INLINED
from blockmatch.kernels.core.simd import I8, Value
from blockmatch.kernels.core.variant import variant_for


def arm_instructions(name, cpu):
    """The mnemonics of one 16x16 comparison of bytes."""

    @numba.njit(**INLINED, no_cpython_wrapper=True)
    def compare(variant, staged, frame, stride):
        return cost.block_cost(variant, staged, frame, 0, stride)

    arguments = variant_for(16, name, 8), np.zeros(1, np.int16), np.zeros(1, np.uint8), 0
    compare.compile(tuple(map(numba.typeof, arguments)))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine(cpu)
    module = llvm.parse_assembly(compare.inspect_llvm(compare.signatures[0]))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    return re.findall(r"^\t([a-z]\w*)", machine.emit_assembly(module), re.MULTILINE)


@pytest.mark.parametrize("name", ["ssd", "sad"])
@pytest.mark.parametrize(("cpu", "dots", "most"), [("neoverse-n1", 16, 90), ("cortex-a72", 0, 150)])
def test_a_block_is_short_on_arm(name, cpu, dots, most, monkeypatch):
    for module in (dot, cost):
        monkeypatch.setattr(module, "target_cpu", lambda: dot.Cpu(0, dots > 0, has_neon=True))
    instructions = arm_instructions(name, cpu)
    assert instructions.count("udot") == dots
    assert len(instructions) <= most


@pytest.mark.parametrize("lanes", [8, 16, 64])
@pytest.mark.parametrize("cpu", [(0, False), (128, False), (512, True), (0, False, True), (0, True, True)])
def test_gaps_are_summed_in_place_on_every_cpu(cpu, lanes, monkeypatch):
    monkeypatch.setattr(dot, "target_cpu", lambda: dot.Cpu(*cpu))
    function = ir.Function(
        ir.Module(), ir.FunctionType(ir.VoidType(), [ir.VectorType(I8, lanes)] * 2), "gaps"
    )
    builder = ir.IRBuilder(function.append_basic_block())
    assert dot.sum_byte_gaps(*(Value(builder, each) for each in function.args)).view(I8).lanes == lanes
