// rocBLAS's sgemm beside the CPU's. The few calls are declared here, so that it needs no headers.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

extern "C" {
int hipMalloc(float **, size_t);
int hipMemcpy(void *, const void *, size_t, int kind);
int rocblas_create_handle(void **);
int rocblas_sgemm(void *, int, int, int, int, int, const float *, const float *, int, const float *, int, const float *, float *, int);
}

#define OK(call) \
    if (call) std::fprintf(stderr, "%s failed\n", #call), std::exit(2)

int main() {
    const int m = 190, n = 130, k = 257, plain = 111, transposed = 112, inferred = 4;
    const float alpha = 1.5f, beta = -0.5f;
    std::vector<float> a(m * k), b(k * n), c(m * n), result(m * n);
    float *on_device[3], **next = on_device;
    for (auto *matrix : {&a, &b, &c}) {
        for (float &value : *matrix) value = float(drand48()) - 0.5f;
        OK(hipMalloc(next, 4 * matrix->size()));
        OK(hipMemcpy(*next++, matrix->data(), 4 * matrix->size(), inferred));
    }
    void *handle;
    OK(rocblas_create_handle(&handle));
    OK(rocblas_sgemm(handle, plain, transposed, m, n, k, &alpha, on_device[0], m, on_device[1], n, &beta, on_device[2], m));
    OK(hipMemcpy(result.data(), on_device[2], 4 * result.size(), inferred));
    double worst = 0;
    for (int at = 0; at < m * n; at++) {
        double sum = 0;
        for (int i = 0; i < k; i++) sum += double(a[at % m + i * m]) * b[at / m + i * n];
        double error = std::fabs(alpha * sum + beta * c[at] - result[at]);
        OK(!(error < 1e-4));
        worst = std::fmax(worst, error);
    }
    std::printf("%d by %d by %d, within %.1e of the CPU's\n", m, n, k, worst);
}
