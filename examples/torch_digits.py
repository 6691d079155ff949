"""Classify scikit-learn's digits with torch's Adamax and with talweg's: only the import differs."""

import torch
from sklearn.datasets import load_digits

import talweg.torch


def train(optim, epochs=20):
    """Return the loss of each step, and the accuracy on the images held out."""
    torch.manual_seed(0)
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    images, order = images.float() / 16, torch.randperm(len(labels))
    seen, held_out = order[:1400], order[1400:]
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 10))
    optimizer = optim.Adamax(model.parameters(), lr=0.01)

    losses = []
    for batch in seen.split(100) * epochs:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images[batch]), labels[batch])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, (model(images[held_out]).argmax(1) == labels[held_out]).float().mean().item()


if __name__ == "__main__":
    for optim in (torch.optim, talweg.torch):
        losses, accuracy = train(optim)
        print(f"{optim.__name__}: final loss {losses[-1]:.5f}, accuracy {accuracy:.1%}")
