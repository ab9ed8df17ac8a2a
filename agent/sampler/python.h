#pragma once

// Does nothing unless the program is linked with CPython. Call it before the interpreter starts.
void wrap_python_objects();
