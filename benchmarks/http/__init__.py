"""The speed of `streamnb serve`, beside a river model behind the same HTTP library."""
