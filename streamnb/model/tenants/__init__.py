"""Each tenant's layer on the shared model, and the bound on its pull. docs/tenants.md has the formulas."""
