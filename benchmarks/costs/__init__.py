"""The measurements that the GPU's cost model is fitted to. trials.py records them."""
