// Looking up `forward` gives whatever `target` holds, so an import of any signature can lead straight to a callback.
void *target;

static void (*choose(void))(void) { return (void (*)(void))target; }

void forward(void) __attribute__((ifunc("choose")));
