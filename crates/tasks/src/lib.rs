//! Durable tasks, workers and shared budgets for folkmoot, on any back end.
