"""A study from Python, on a DataFrame. The cohort here is simulated: put your own table in its place."""

import outerfold
from outerfold.methods import SerumFTIR

table = SerumFTIR(patients=60, spacing=8, random_state=0).tables()["data"]
spec = {
    "name": "example",
    "data": {"label": "diagnosis", "positive": "case", "patient": "patient"},
    "preprocess": ["emsc"],
    "validation": {"outer": {"holdout": {"repeats": 10}}},
    "arms": {
        "pls": {"model": {"pls_da": {"components": {"tune": [2, 5, 10]}}}},
        "augmented": {"augment": {"gaussian": {"n": {"sweep": [200, 1000]}}}, "model": "logistic"},
    },
}
results = outerfold.run(spec, table, out="results/example")
print(results.summary().round(3).to_string())
