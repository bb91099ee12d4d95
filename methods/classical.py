"""scikit-learn's classifiers, declared as steps."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from outerfold.methods.base import Classifier

Depth = Annotated[PositiveInt | None, Field(description="The deepest a tree may grow; null for no limit.")]
Leaf = Annotated[int, Field(ge=1, description="The fewest rows in a leaf.")]
Cost = Annotated[float, Field(gt=0, description="The cost of errors; smaller values regularise more.")]


class _Wrapped(Classifier):
    random_state: int | None = None

    def _estimator(self) -> Any:
        raise NotImplementedError

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        self.estimator_ = self._estimator().fit(X, y)

    def _risk(self, X: np.ndarray) -> np.ndarray:
        return self.estimator_.predict_proba(X)[:, 1]


class Logistic(_Wrapped):
    """Logistic regression with a ridge penalty. Put `scale` first where columns differ in unit."""

    name = "logistic"

    C: Cost = 1.0

    def _estimator(self) -> Any:
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(C=self.C, max_iter=5000)

    def seconds(self, rows: int, columns: int) -> float:
        return 2e-3 + 1e-7 * rows * columns


class DecisionTree(_Wrapped):
    """One tree, split by information gain."""

    name = "decision_tree"

    max_depth: Depth = None
    min_leaf: Leaf = 1

    def _estimator(self) -> Any:
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(
            criterion="entropy",
            max_depth=self.max_depth,
            min_samples_leaf=self.min_leaf,
            random_state=self.random_state,
        )

    def seconds(self, rows: int, columns: int) -> float:
        return 1e-3 + 2e-7 * rows * columns


class RandomForest(_Wrapped):
    """A random forest."""

    name = "random_forest"

    trees: Annotated[int, Field(ge=1, description="Trees in the forest.")] = 200
    max_depth: Depth = None
    min_leaf: Leaf = 1
    split_features: Annotated[
        Literal["sqrt", "log2"], Field(description="How many of the columns each split may choose from.")
    ] = "sqrt"

    def _estimator(self) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(
            self.trees,
            max_depth=self.max_depth,
            min_samples_leaf=self.min_leaf,
            max_features=self.split_features,
            random_state=self.random_state,
        )

    def seconds(self, rows: int, columns: int) -> float:
        return self.trees * (6e-4 + 2e-7 * rows * columns**0.5)
