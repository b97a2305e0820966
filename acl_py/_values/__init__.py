"""Plain values: data types, shapes, infos, option structs, and the signatures that check arguments."""
