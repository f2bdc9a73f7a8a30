"""A reader of the user's own: `reader: "module:function"`."""
