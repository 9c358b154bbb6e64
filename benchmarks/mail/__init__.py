"""Raw mail, beside bogofilter."""
