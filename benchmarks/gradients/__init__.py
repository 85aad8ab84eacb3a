"""The cases of training.py, and what a worker process does with one."""

# The longest to compile come first.
MODELS = ("resnet50", "speech", "gpt2")
OPS = (
    "attention_softcap",
    "attention_4096",
    "attention_causal",
    "attention_speech",
    "loss_of_vocabulary",
    "linear_gelu",
    "swiglu",
    "linear_add_layernorm",
    "conv2d_3x3",
    "conv2d_depthwise",
    "softmax_4096",
    "layernorm",
    "add_rmsnorm",
    "cross_entropy",
    "embedding",
)
