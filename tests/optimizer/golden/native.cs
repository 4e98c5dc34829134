// Calls C with its arguments in registers.

[System.Runtime.InteropServices.DllImport("libc")] static extern Quotient div(int dividend, int divisor);
[System.Runtime.InteropServices.DllImport("libc")] static extern int atoi(string text);
[System.Runtime.InteropServices.DllImport("libc")] static extern bool memcmp(int[] left, ref int right, nint size);
record struct Quotient(int Whole, int Rest);

static int TakesAStructFromItsWord(int x) => div(x, 7).Rest;
/* fires on TakesAStructFromItsWord(i)
*/

static bool KeepsWhatCIsGivenAlive(int[] items, Cell a) => memcmp(items, ref a.A, 4);
/* fires on KeepsWhatCIsGivenAlive([i], cell)
*/

static int LeavesTextToTheRuntime(string text) => atoi(text);
/* holds back on LeavesTextToTheRuntime("42")
*/
