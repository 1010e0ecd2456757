"""Reading several collectors as one store: each exports to a shared directory, which readers resolve."""
