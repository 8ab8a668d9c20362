"""Who supplies each library: the loader's rules, platform policies, vendor stacks and this host."""
