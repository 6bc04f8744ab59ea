"""The command line, which is installed as rpc.py and as basalt."""
