"""Fit three models to data that come with scikit-learn, beside its own solvers."""

import numpy as np
from scipy.special import expit, log_softmax, softmax
from sklearn import datasets
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

import talweg as tw


def linear_regression():
    """The mean squared error on the diabetes data, in its raw units: ours, then scikit-learn's."""
    features, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    X = np.column_stack([features, np.ones(len(y))])

    def loss(w):
        error = X @ w - y
        return np.mean(error**2), 2 * error @ X / len(y)

    res = tw.minimize(loss, np.zeros(X.shape[1]), jac=True)
    theirs = LinearRegression().fit(features, y)
    return res.fun, np.mean((theirs.predict(features) - y) ** 2)


def logistic_regression():
    """The penalised log loss on the breast cancer data: ours, then scikit-learn's."""
    features, y = datasets.load_breast_cancer(return_X_y=True)
    X = scale(features)

    def loss(p):
        z = X @ p[:-1] + p[-1]
        return np.sum(np.logaddexp(0, z) - y * z) + p[:-1] @ p[:-1] / 2

    def gradient(p):
        error = expit(X @ p[:-1] + p[-1]) - y
        return np.append(error @ X + p[:-1], error.sum())

    res = tw.minimize(loss, np.zeros(X.shape[1] + 1), jac=gradient)
    theirs = LogisticRegression(tol=1e-10, max_iter=1000).fit(X, y)
    return res.fun, loss(np.append(theirs.coef_, theirs.intercept_))


def neural_network(hidden=32, decay=1e-4):
    """The accuracy on digits that were held out, from minibatches: ours, then scikit-learn's."""
    images, labels = datasets.load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(images / 16, labels, random_state=0)
    shapes = [(64, hidden), (hidden,), (hidden, 10), (10,)]
    ends = np.cumsum([np.prod(shape) for shape in shapes])

    def forward(p, X):
        W1, b1, W2, b2 = map(np.reshape, np.split(p, ends[:-1]), shapes)
        h = np.tanh(X @ W1 + b1)
        return h, W2, h @ W2 + b2

    def loss(p, X, y):
        return -log_softmax(forward(p, X)[2], axis=1)[np.arange(len(y)), y].mean()

    def gradient(p, X, y):
        h, W2, scores = forward(p, X)
        outer = (softmax(scores, axis=1) - np.eye(10)[y]) / len(y)
        inner = outer @ W2.T * (1 - h**2)
        return np.concatenate([X.T @ inner, inner.sum(0), h.T @ outer, outer.sum(0)], axis=None)

    start = np.random.default_rng(0).normal(0, 0.1, ends[-1])
    batches = tw.minibatches(X, y, size=64, epochs=60, seed=0)
    res = tw.minimize(
        loss, start, tw.Adam("auto", weight_decay=decay), jac=gradient, batches=batches
    )
    theirs = MLPClassifier(hidden, "tanh", alpha=64 * decay, batch_size=64, max_iter=1000)
    theirs.set_params(random_state=0).fit(X, y)
    return np.mean(forward(res.x, X_test)[2].argmax(1) == y_test), theirs.score(X_test, y_test)


if __name__ == "__main__":
    for fit in (linear_regression, logistic_regression, neural_network):
        print("{:20} talweg {:.8g}, scikit-learn {:.8g}".format(fit.__name__, *fit()))
