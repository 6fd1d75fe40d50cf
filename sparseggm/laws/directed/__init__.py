"""The directed form: Gaussian networks on a DAG."""
