"""From a design to a graph of stages, packed into jobs, and the plan that is printed."""
