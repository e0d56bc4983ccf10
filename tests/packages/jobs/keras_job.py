"""keras: `fit`, `evaluate`, saving and loading on the torch back end, with convolution, LSTM and attention layers"""

import os

os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
import torch
from common import report
from keras import layers

keras.utils.set_random_seed(0)
x = np.random.rand(32, 8, 8, 1).astype("float32")
y = np.random.randint(3, size=32)
inputs = keras.Input((8, 8, 1))
hidden = layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same", activation="relu")(inputs))
hidden = layers.Reshape((4, 16))(layers.MaxPooling2D()(hidden))
hidden = layers.LayerNormalization()(hidden + layers.MultiHeadAttention(2, 4)(hidden, hidden))
model = keras.Model(inputs, layers.Dense(3, activation="softmax")(layers.Dropout(0.1)(layers.LSTM(8)(hidden))))
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
from_arrays = model.fit(x, y, batch_size=8, epochs=2, validation_split=0.25, verbose=0).history
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.tensor(x), torch.tensor(y)), 16)
from_loader = model.fit(loader, verbose=0).history
model.save("model.keras")
loaded = keras.saving.load_model("model.keras")
report(
    losses=from_arrays["loss"] + from_arrays["val_loss"] + from_loader["loss"],
    evaluation=loaded.evaluate(x, y, verbose=0),
    predictions=loaded.predict(x, verbose=0),
)
