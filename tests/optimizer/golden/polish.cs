// What is done to machine code once its registers have been allocated.

static int ComparesWithALengthInMemory(int[] items, int index) => items[index];
/* fires on ComparesWithALengthInMemory(new int[1], 0)
  0x0000  push %rbp
  0x0001  mov %rsp, %rbp
  0x0004  test %rdi, %rdi
  0x0007  je 0x33
  0x0009  cmp 8(%rdi), %esi
  0x000c  jae 0x16
  0x000e  mov %esi, %eax
  0x0010  mov 0x10(%rdi,%rax,4), %eax
  0x0014  pop %rbp
  0x0015  ret
  0x0016  mov $1, %esi
  0x001b  movabs $0, %rdi  ; helper Raise  ; IL_0002
  0x0025  movabs $0, %rax  ; into the runtime  ; IL_0002
  0x002f  call *%rax  ; IL_0002
  0x0031  ud2
  0x0033  xor %rsi, %rsi
  0x0036  movabs $0, %rdi  ; helper Raise  ; IL_0002
  0x0040  movabs $0, %rax  ; into the runtime  ; IL_0002
  0x004a  call *%rax  ; IL_0002
  0x004c  ud2
*/

// The stack pointer and the thread are read where they are.
static int ChecksTheStackInOneInstruction(int depth)
{
    if (depth % 2 == 0) return depth;
    Opaque();
    return 3 * depth;
}
/* fires on ChecksTheStackInOneInstruction(i)
  0x0000  push %rbp
  0x0001  mov %rsp, %rbp
  0x0004  sub $0x10, %rsp
  0x0008  mov %r12, (%rsp)
  0x000c  mov %rdi, %r12
  0x000f  cmp (%r15), %rsp
  0x0012  jb 0x3b
  0x0014  test $1, %r12d
  0x001b  jne 0x29
  0x001d  mov %r12, %rax
  0x0020  mov (%rsp), %r12
  0x0024  mov %rbp, %rsp
  0x0027  pop %rbp
  0x0028  ret
  0x0029  call 0x2e  ; Cases.Opaque()  ; IL_0007
  0x002e  lea (%r12,%r12,2), %eax
  0x0032  mov (%rsp), %r12
  0x0036  mov %rbp, %rsp
  0x0039  pop %rbp
  0x003a  ret
  0x003b  movabs $0, %rdi  ; helper Poll
  0x0045  movabs $0, %r10  ; into the runtime
  0x004f  call *%r10
  0x0052  jmp 0x14
*/

static int DispatchesFromEachCase(uint program, int value)
{
    while (true)
    {
        uint code = program & 3;
        program >>= 2;
        switch (code)
        {
            case 1: value *= 7; break;
            case 2: value ^= 5; break;
            case 3: value = -value; break;
            default: return value;
        }
    }
}
/* fires on DispatchesFromEachCase(0b11_10_01_11_10_01, i)
  0x0000  push %rbp
  0x0001  mov %rsp, %rbp
  0x0004  mov %rdi, %rcx
  0x0007  cmpq $0xffffffffffffffff, (%r15)
  0x000b  jle 0xc0
  0x0011  mov %rdi, %rax
  0x0014  and $3, %eax
  0x0017  shr $2, %edi
  0x001a  add $0xffffffff, %eax
  0x001d  cmp $3, %eax
  0x0020  jae 0xbc
  0x0026  lea 0xe0, %rdx
  0x002d  movslq (%rdx,%rax,4), %rax
  0x0031  add %rax, %rdx
  0x0034  jmp *%rdx
  0x0036  neg %esi
  0x0038  mov %rdi, %rcx
  0x003b  cmpq $0xffffffffffffffff, (%r15)
  0x003f  jle 0xc0
  0x0041  mov %rdi, %rax
  0x0044  and $3, %eax
  0x0047  shr $2, %edi
  0x004a  add $0xffffffff, %eax
  0x004d  cmp $3, %eax
  0x0050  jae 0xbc
  0x0052  lea 0xe0, %rdx
  0x0059  movslq (%rdx,%rax,4), %rax
  0x005d  add %rax, %rdx
  0x0060  jmp *%rdx
  0x0062  xor $5, %esi
  0x0065  mov %rdi, %rcx
  0x0068  cmpq $0xffffffffffffffff, (%r15)
  0x006c  jle 0xc0
  0x006e  mov %rdi, %rax
  0x0071  and $3, %eax
  0x0074  shr $2, %edi
  0x0077  add $0xffffffff, %eax
  0x007a  cmp $3, %eax
  0x007d  jae 0xbc
  0x007f  lea 0xe0, %rdx
  0x0086  movslq (%rdx,%rax,4), %rax
  0x008a  add %rax, %rdx
  0x008d  jmp *%rdx
  0x008f  imul $7, %esi
  0x0092  mov %rdi, %rcx
  0x0095  cmpq $0xffffffffffffffff, (%r15)
  0x0099  jle 0xc0
  0x009b  mov %rdi, %rax
  0x009e  and $3, %eax
  0x00a1  shr $2, %edi
  0x00a4  add $0xffffffff, %eax
  0x00a7  cmp $3, %eax
  0x00aa  jae 0xbc
  0x00ac  lea 0xe0, %rdx
  0x00b3  movslq (%rdx,%rax,4), %rax
  0x00b7  add %rax, %rdx
  0x00ba  jmp *%rdx
  0x00bc  mov %esi, %eax
  0x00be  pop %rbp
  0x00bf  ret
  0x00c0  movabs $0, %rdi  ; helper Poll
  0x00ca  movabs $0, %rax  ; into the runtime
  0x00d4  call *%rax
  0x00d6  mov %rcx, %rdi
  0x00d9  jmp 0x11
*/

// The upper half of an argument may hold anything.
static long KeepsAMoveThatClearsTheUpperHalf(uint value) => value;
/* holds back on KeepsAMoveThatClearsTheUpperHalf(1)
  0x0000  push %rbp
  0x0001  mov %rsp, %rbp
  0x0004  mov %edi, %eax
  0x0006  pop %rbp
  0x0007  ret
*/

// Only four registers outlast the call. They go to what the loop reads, and the rest wait in the frame.
static int KeepsWhatIsReadMostInRegisters(int count, int step, int mask, int late, int later)
{
    int sum = 0;
    for (int i = 0; i < count; i += step)
    {
        Opaque();
        sum += i * step ^ i;
    }
    return sum * late + later & mask;
}
/* shows on KeepsWhatIsReadMostInRegisters(10, 1, 3, 4, i)
  0x0000  push %rbp
  0x0001  mov %rsp, %rbp
  0x0004  sub $0x40, %rsp
  0x0008  mov %rbx, 0x20(%rsp)
  0x000d  mov %r12, 0x28(%rsp)
  0x0012  mov %r13, 0x30(%rsp)
  0x0017  mov %r14, 0x38(%rsp)
  0x001c  mov %edi, %ebx
  0x001e  mov %esi, %r12d
  0x0021  mov %edx, %eax
  0x0023  mov %rax, (%rsp)
  0x0027  mov %ecx, %eax
  0x0029  mov %rax, 8(%rsp)
  0x002e  mov %r8d, %eax
  0x0031  mov %rax, 0x10(%rsp)
  0x0036  cmp (%r15), %rsp
  0x0039  jb 0x8e
  0x003b  xor %r14d, %r14d
  0x003e  xor %r13d, %r13d
  0x0041  test %ebx, %ebx
  0x0043  jle 0xbe
  0x0045  cmpq $0xffffffffffffffff, (%r15)
  0x0049  jle 0xa6
  0x004b  call 0x50  ; Cases.Opaque()  ; IL_0006
  0x0050  mov %r14, %rax
  0x0053  imul %r12d, %eax
  0x0057  xor %r14d, %eax
  0x005a  add %eax, %r13d
  0x005d  add %r12d, %r14d
  0x0060  cmp %ebx, %r14d
  0x0063  jl 0x45
  0x0065  imul 8(%rsp), %r13d
  0x006b  mov 0x10(%rsp), %eax
  0x006f  add %r13d, %eax
  0x0072  and (%rsp), %eax
  0x0075  mov 0x20(%rsp), %rbx
  0x007a  mov 0x28(%rsp), %r12
  0x007f  mov 0x30(%rsp), %r13
  0x0084  mov 0x38(%rsp), %r14
  0x0089  mov %rbp, %rsp
  0x008c  pop %rbp
  0x008d  ret
  0x008e  movabs $0, %rdi  ; helper Poll
  0x0098  movabs $0, %rax  ; into the runtime
  0x00a2  call *%rax
  0x00a4  jmp 0x3b
  0x00a6  movabs $0, %rdi  ; helper Poll
  0x00b0  movabs $0, %rax  ; into the runtime
  0x00ba  call *%rax
  0x00bc  jmp 0x4b
  0x00be  xor %r13d, %r13d
  0x00c1  jmp 0x65
*/

static long MultipliesBySmallFactorsInAddresses(long wide, int narrow) => wide * 5 + narrow * 9 + wide * 7;
/* shows on MultipliesBySmallFactorsInAddresses(i, 2)
  0x0000  push %rbp
  0x0001  mov %rsp, %rbp
  0x0004  lea (%rdi,%rdi,4), %r8
  0x0008  lea (%rsi,%rsi,8), %r9d
  0x000c  movslq %r9d, %r9
  0x000f  add %r9, %r8
  0x0012  imul $7, %rdi, %r9
  0x0016  lea (%r8,%r9), %rax
  0x001a  pop %rbp
  0x001b  ret
*/
