"""torch-geometric: training GCN, GAT, SAGE and GIN layers on batches of graphs; a CSR adjacency; `to_hetero`"""

import torch
import torch_geometric
from common import report
from torch_geometric import nn as gnn
from torch_geometric.datasets import FakeDataset, FakeHeteroDataset
from torch_geometric.loader import DataLoader
from torch_geometric.utils import to_torch_csr_tensor

torch_geometric.seed_everything(0)
graphs = FakeDataset(8, avg_num_nodes=12, avg_degree=3, num_channels=6, num_classes=3)
layers = [gnn.GCNConv(6, 8), gnn.GATConv(8, 4, heads=2), gnn.SAGEConv(8, 8, "max"), gnn.GINConv(gnn.MLP([8, 8, 3]))]
model = gnn.Sequential(
    "x, edges, batch", [*((layer, "x, edges -> x") for layer in layers), (gnn.global_mean_pool, "x, batch -> x")]
)
optimizer, losses = torch.optim.SGD(model.parameters(), 0.05), []
for batch in [*DataLoader(graphs, 4, shuffle=True)] * 2:
    loss = torch.nn.functional.cross_entropy(model(batch.x, batch.edge_index, batch.batch), batch.y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

x = graphs[0].x.clone().requires_grad_()
by_matrix = layers[0](x, to_torch_csr_tensor(graphs[0].edge_index, size=len(x)))
by_matrix.square().sum().backward()


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = gnn.SAGEConv((-1, -1), 8), gnn.SAGEConv((-1, -1), 2)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


mixed = FakeHeteroDataset(num_node_types=2, num_edge_types=6, avg_num_nodes=10, avg_degree=2, avg_num_channels=8)[0]
encoded = gnn.to_hetero(Encoder(), mixed.metadata())(mixed.x_dict, mixed.edge_index_dict)
report(losses=losses, by_matrix=by_matrix, gradient=x.grad, mixed=encoded["v0"])
