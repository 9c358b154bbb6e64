"""Raw e-mail, read into the texts and tokens that an `email` field's sensors count. Nothing is fetched."""
