"""The values and index arrays with which `examples.py` tries a kernel. They go by the names that the examples use."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np


def _each(table: dict[str, object]) -> dict[str, object]:
    return {name: value for names, value in table.items() for name in names.split()}


OTHER_SIZE = 128

# A problem's sizes. Each replaces a larger value of the file's, and stands in where the file has none.
PROBLEM = _each(
    {
        "batch batch_size B b batches batch_count": 1,
        "batch_plus_one B_plus_one": 2,
        "heads nheads H h": 2,
        "M N K m n seq_len seq_len_kv seq_q seq_kv seqlen seqlen_kv max_seqlen_kv S S_kv": 256,
        "num_tokens dhidden dexpert": 256,
    }
)

# Only where the file has no value.
UNSTATED = _each(
    {
        "groups kv_group head_kv heads_kv k_heads ngroups num_split next_n": 1,
        "num_stages num_persistent_stages": 2,
        "block_M block_N block_K block_H store_block_N blk_k dim dim_qk dim_v tail_dim topk d D DK DV": 64,
        "blk_m group_size": 8,
        "UQ UKV N_CTX max_seq_len total_q total_kv total_tokens total_seqlen_k max_seqlen_pad c_seq_len": 256,
        "dtype in_dtype out_dtype": "float16",
        "accum_dtype": "float32",
        "index_dtype": "int32",
        "fp8_dtype": "float8_e4m3fn",
        "fp8_max": 448.0,
        "is_causal enable_rasteration use_tma_store": True,
        "window_size sm_scale": None,
        "scale softmax_scale": 0.125,
        "dllm_block": 16,
    }
)

# For the kernels of the files whose paths start so, where a name means something else or an `assert` needs more.
BY_FILE: dict[str, dict[str, object]] = {
    "attention_sink/": {"groups": 2},
    "aws/flash": {"dim": 128, "block_M": 128, "block_N": 128},
    "aws/gemm": {"block_M": 128, "N": 1024},
    "blockscaled_gemm_sm100/": {"block_M": 128, "block_N": 256, "block_K": 128, "K": 512, "N": 8192},
    "blocksparse_attention/example_tilelang_sparse": {"heads": 8, "heads_kv": 2, "num_split": 2, "num_pages": 8},
    "convolution/": {"N": 1, "H": 16, "W": 16},
    "analyze/example_conv": {"N": 1, "H": 16, "W": 16},
    "deep_select/": {"dtype": "bfloat16", "m": 2, "n": 4096, "k": 32},
    "deepseek_mhc/": {"hc": 4, "hc_mult3": 24, "hc_hidden_size": 512, "sinkhorn_repeat": 3, "num_tokens": 32},
    "deepseek_mla/": {"heads": 64, "h_q": 64},
    "deepseek_nsa/": {"heads": 16, "groups": 16, "selected_blocks": 2, "seq_len": 128, "c_seq_len": 128},
    "deepseek_v32/sparse": {"heads": 64, "H": 64, "topk": 128, "seq_len": 8, "S": 8, "CP0": False},
    "deepseek_v4/sparse": {"heads": 8, "seq_len": 8},
    "dequantize_gemm/example_dequant_gemm_w4a8": {"in_dtype": "int8"},
    "dsa_hisa/": {"heads": 64, "seq_len": 8, "topk": 2},
    "dsa_sparse_finetune/": {"heads": 16, "H": 64},
    "flash_attention/example_gqa": {"groups": 2},
    "flash_decoding/example_gqa": {"heads": 8, "groups": 2},
    "fusedmoe/": {"group_sum": 512, "group_count": 2, "n_routed_experts": 2},
    "gemm_fp8/": {"dtype": "float8_e4m3fn"},
    "gemm_sp/sparse_utils": {"meta_dtype": "int16", "D": 1024},
    "gemm_tcgen05/gemm_tcgen5mma_ws": {"block_M": 128, "group_size": 1, "N": 512, "streamk_tiles": 2},
    "kda/example_safe": {"batch": 4},
    "warp_specialize/example_warp_specialize_flashmla": {"heads": 64},
}


def _offsets(shape: tuple[int, ...]) -> np.ndarray:
    return np.linspace(0, 256, shape[0])


def _counting(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(shape[-1]) + np.zeros(shape)


# What is in the arrays that hold offsets, lengths and indices. All other inputs are random.
INDEX_ARRAYS: dict[str, Callable[[tuple[int, ...]], np.ndarray]] = _each(
    {
        "cu_seqlens cu_seqlens_q cu_seqlens_k Offsets offsets": _offsets,
        "Indices BlockIndices block_indices block_table TopkIndices StateIndices": _counting,
        "tail_slot_mapping cache_loc loc": lambda shape: 4 * np.arange(np.prod(shape)).reshape(shape),
        "q_start_index_s": lambda shape: np.full(shape, 256),
    }
)


def value_for(name: str) -> object:
    return UNSTATED.get(name, PROBLEM.get(name, OTHER_SIZE))
