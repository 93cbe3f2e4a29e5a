from importlib.util import find_spec

# Neither package has a wheel for every platform.
if not (find_spec("tflite_micro") and find_spec("tosa_converter_for_tflite")):
    collect_ignore = ["test_board.py", "test_tflite.py"]
