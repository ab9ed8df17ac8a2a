/* The extension of extra_reference.py. It declares what it needs of CPython, so that it builds without the headers. */
void* PyList_New(long size);
int PyList_SetItem(void* list, long index, void* item);
void* PyFloat_FromDouble(double value);
void* Py_BuildValue(const char* format, ...);

void* path_losses(int count) {
  void* losses = PyList_New(count);
  for (int i = 0; i < count; ++i) PyList_SetItem(losses, i, PyFloat_FromDouble(80 + i * 0.01));
  return Py_BuildValue("(Oi)", losses, count); /* "N" would hand the reference over */
}
